//! A private CA made by `openssl`, and one certificate from it that serves 127.0.0.1 as a server's or a client's.

use std::process::Command;

use tempfile::TempDir;

const ISSUE: &str = r"
    printf '[req]\ndistinguished_name=name\n[name]\n[ca]\nbasicConstraints=critical,CA:TRUE\n' >config
    printf '[leaf]\nsubjectAltName=IP:127.0.0.1\nextendedKeyUsage=serverAuth,clientAuth\n' >>config
    openssl req -config config -newkey rsa:2048 -nodes -keyout ca.key -subj /CN=$1 -x509 -extensions ca -out ca.pem
    openssl req -config config -newkey rsa:2048 -nodes -keyout key.pem -subj /CN=leaf -out request.pem
    openssl x509 -req -in request.pem -CA ca.pem -CAkey ca.key -set_serial 1 -sha256 \
        -extfile config -extensions leaf -out cert.pem
";

pub struct Certificates(TempDir);

impl Certificates {
    pub fn issued_by(ca: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let output = Command::new("/bin/sh").args(["-ec", ISSUE, "sh", ca]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "the tests need openssl: {}", String::from_utf8_lossy(&output.stderr));
        Self(folder)
    }

    /// Of `ca.pem`, `cert.pem` or `key.pem`.
    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).to_str().unwrap().into()
    }

    /// The options of a `rediss` URL that trust this CA and present its certificate.
    pub fn redis_options(&self) -> String {
        let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|file| self.path(file));
        format!("sslrootcert={ca}&sslcert={cert}&sslkey={key}")
    }
}
