//! A temporary working directory and home folder, cut off from the settings of whoever runs the tests.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Output, Running};

pub struct Workspace(TempDir);

impl Default for Workspace {
    fn default() -> Workspace {
        Workspace::new()
    }
}

impl Workspace {
    pub fn new() -> Workspace {
        let workspace = Workspace(TempDir::with_prefix("vmss-e2e-").unwrap());
        fs::create_dir(workspace.dir()).unwrap();
        fs::create_dir(workspace.home()).unwrap();
        workspace
    }

    pub fn dir(&self) -> PathBuf {
        self.0.path().join("work")
    }

    pub fn home(&self) -> PathBuf {
        self.0.path().join("home")
    }

    pub fn write(&self, name: impl AsRef<Path>, text: &str) {
        let path = self.dir().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.dir().join(name)).unwrap()
    }

    /// Replaces text in a file, which must hold it.
    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} does not hold {from:?}:\n{text}");
        self.write(name, &text.replace(from, to));
    }

    /// A command in the working directory, with next to no environment. A stray request meets a closed proxy.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let kept = ["PATH", "TMPDIR", "TEMP", "SystemRoot", "PATHEXT"];
        let mut command = Command::new(program);
        command
            .current_dir(self.dir())
            .env_clear()
            .envs(kept.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(["HOME", "APPDATA", "USERPROFILE"].map(|name| (name, self.home())))
            .env("HTTPS_PROXY", "http://127.0.0.1:1")
            .env("CHECKPOINT_DISABLE", "1")
            // Terraform and azurerm would spend much of their short lives collecting garbage.
            .envs([("GOGC", "off"), ("GOMEMLIMIT", "512MiB")])
            .env("TF_IN_AUTOMATION", "1")
            .env("TF_INPUT", "0")
            .env("TF_CLI_ARGS", "-no-color")
            .env("TF_LOG_CORE", "WARN");
        command
    }

    #[track_caller]
    pub fn run(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Output {
        Running::start(self.command(program).args(args)).wait()
    }

    pub fn vmss_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_vmss"));
        command.args(args);
        command
    }

    #[track_caller]
    pub fn vmss(&self, args: &[&str]) -> Output {
        Running::start(&mut self.vmss_command(args)).wait()
    }
}
