//! A child process that cannot outlive the tests. A shell beside it reads a pipe that only this process holds open,
//! so the child is stopped however this process ends, `kill -9` included.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::wait::eventually;

/// The program takes the shell's place, so that signals and the exit status are its own. `kill 0` reaches only the
/// process group made for it.
const TETHER: &str = r#"exec 3<&0; (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-"#;

/// A command for [`Process::spawn`] that is killed when its standard input closes.
pub fn tethered(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", TETHER, "sh"]).arg(program);
    command
}

/// A port that was free a moment ago. Whoever uses it tries again if it has been taken since.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The whole lines that a process has written to one of its outputs so far.
#[derive(Clone, Default)]
pub struct Transcript(Arc<Mutex<String>>);

impl Transcript {
    fn of(output: impl Read + Send + 'static) -> Self {
        let transcript = Self::default();
        let text = transcript.0.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                text.lock().push_str(&format!("{}\n", String::from_utf8_lossy(&line)));
            }
        });
        transcript
    }

    pub fn text(&self) -> String {
        self.0.lock().clone()
    }
}

pub struct Process {
    child: Mutex<Child>,
    pub stdout: Transcript,
    pub stderr: Transcript,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().expect("/bin/sh starts");
        let stdout = Transcript::of(child.stdout.take().unwrap());
        let stderr = Transcript::of(child.stderr.take().unwrap());
        Self { child: Mutex::new(child), stdout, stderr }
    }

    /// Waits for `marker` in one of this process's outputs, and gives the rest of its line. `None`: the process ended.
    pub async fn announces(&self, output: &Transcript, marker: &str) -> Option<String> {
        eventually(&format!("a child process prints {marker:?}"), async || match output.text().split_once(marker) {
            Some((_, rest)) => Some(rest.lines().next().map(str::to_owned)),
            None => self.status().map(|_| None),
        })
        .await
    }

    /// Also the id of its process group.
    pub fn id(&self) -> Pid {
        Pid::from_raw(self.child.lock().id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        // The id of a process that has been reaped may be someone else's by now.
        if child.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(child.id().try_into().unwrap()), signal).unwrap();
        }
    }

    pub async fn exits(&self) -> ExitStatus {
        eventually("a child process exits", async || self.status()).await
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // `wait` first closes the child's standard input, which is what stops it.
        self.child.get_mut().wait().ok();
    }
}
