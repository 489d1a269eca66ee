//! A user's home with nothing set up, in which `doorbuster` runs as that user would run it.
//! Its private Postgres and Redis are the product's own doing, not this module's.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use nix::unistd::{User, geteuid};
use tempfile::TempDir;

use super::call::Caller;
use super::process::{Process, tethered};
use super::wait::PATIENCE;

const BINARY: &str = env!("CARGO_BIN_EXE_doorbuster");

pub struct Home {
    /// Like root's real home, it is closed to every other user.
    folder: TempDir,
    binary: PathBuf,
    user: Option<User>,
    pub variables: HashMap<String, String>,
}

impl Home {
    pub fn new() -> Self {
        let closed = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(closed).tempdir_in("/tmp").unwrap();
        let home = folder.path().to_str().unwrap().to_owned();
        let variables = [("HOME".into(), home), ("PATH".into(), std::env::var("PATH").unwrap())].into();
        Self { folder, binary: BINARY.into(), user: None, variables }
    }

    /// The home of someone who is not root, even when root runs the tests.
    pub fn of_an_ordinary_user() -> Self {
        let mut home = Self::new();
        if geteuid().is_root() {
            let user = User::from_name("nobody").unwrap().expect("a user `nobody`");
            chown(home.path(), Some(user.uid.as_raw()), None).unwrap();
            // The build folder may be out of that user's reach. Another process makes the copy, because a file that
            // this one had open for writing while a test forked could not be run.
            home.binary = home.path().join("doorbuster");
            assert!(Command::new("install").arg(BINARY).arg(&home.binary).status().unwrap().success());
            home.user = Some(user);
        }
        home
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn default_data_folder(&self) -> PathBuf {
        self.path().canonicalize().unwrap().join(".local/share/doorbuster")
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), value.into());
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path().join(name), content).unwrap();
    }

    fn as_the_user(&self, mut command: Command) -> Command {
        command.current_dir(self.path()).env_clear().envs(&self.variables);
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    /// Starts `doorbuster serve` on a free port, and doesn't wait for it.
    pub fn launch(&self) -> Process {
        Process::spawn(self.as_the_user(tethered(&self.binary)).args(["serve", "--listen", "127.0.0.1:0"]))
    }

    pub async fn serve(&self) -> Process {
        let node = self.launch();
        let listening = node.announces(&node.stdout, "listening on http://").await;
        assert!(listening.is_some(), "the node did not start:\n{}", node.stderr.text());
        node
    }

    /// Runs a shell's command line, in which `doorbuster` is the binary under test.
    pub async fn shell(&self, line: &str) -> Ran {
        let mut command = self.as_the_user(Command::new("/bin/sh"));
        command.arg("-c").arg(format!("doorbuster() {{ \"$0\" \"$@\"; }}; {line}")).arg(&self.binary);
        let output = tokio::process::Command::from(command).kill_on_drop(true).output();
        Ran(tokio::time::timeout(PATIENCE, output).await.expect("the command ends").unwrap())
    }

    /// The admin of the node that is running.
    pub async fn admin(&self) -> Caller {
        let settings = self.settings().await;
        let http = super::http_client().build().unwrap();
        Caller::new(http, settings["DOORBUSTER_URL"].clone()).bearing(&settings["DOORBUSTER_KEY"])
    }

    /// What `doorbuster env` prints.
    pub async fn settings(&self) -> HashMap<String, String> {
        serde_json::from_str(&self.shell("doorbuster env --json").await.ok()).unwrap()
    }
}

/// A command that has ended.
pub struct Ran(Output);

impl Ran {
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    /// Expects success, and gives the standard output.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert!(self.0.status.success(), "{}: {}", self.0.status, self.stderr());
        String::from_utf8(self.0.stdout.clone()).unwrap()
    }

    /// Expects this exit status, a message that names `cause`, and no result.
    #[track_caller]
    pub fn fails(&self, status: i32, cause: &str) {
        assert_eq!(self.0.status.code(), Some(status), "{}", self.stderr());
        assert!(self.stderr().contains(cause), "no {cause:?} in: {}", self.stderr());
        assert_eq!(String::from_utf8_lossy(&self.0.stdout), "");
    }
}
