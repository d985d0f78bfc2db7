//! The real command line, against a running server.

mod apply;
mod call;
mod clients;
mod contacts;
mod login;
mod realm;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use ebl::testing::{Session, Value};
use tempfile::TempDir;

/// Somebody at a shell, in a home folder of their own.
struct Shell {
    home: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Shell {
    fn new() -> Self {
        Self { home: TempDir::new().unwrap(), variables: Vec::new() }
    }

    /// With the caller's server and token in the environment.
    fn of(caller: &Session) -> Self {
        Self::new().with("EBL_URL", caller.url()).with("EBL_TOKEN", caller.token())
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The words of `line` are split at spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ebl"));
        command.args(line.split(' ')).current_dir(&self.home);
        command.env_clear().env("HOME", self.home.path()).envs(self.variables.clone());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    async fn run(&self, line: &str) -> Outcome {
        self.feed(line, "").await
    }

    async fn feed(&self, line: &str, stdin: &str) -> Outcome {
        let mut child = self.command(line).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
        Outcome::of(child).await
    }
}

#[derive(Debug)]
struct Outcome {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Outcome {
    async fn of(child: Child) -> Self {
        let output =
            tokio::task::spawn_blocking(|| child.wait_with_output()).await.unwrap().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Self { status: output.status.code(), out, err }
    }

    /// What a success has printed.
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.out
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Checks that it has failed with these words on stderr, and nothing on stdout.
    #[track_caller]
    fn fails(self, words: &str) -> String {
        assert!(self.status == Some(1) && self.out.is_empty(), "{self:?}");
        assert!(self.err.contains(words), "{words:?} is not in {self:?}");
        self.err
    }
}
