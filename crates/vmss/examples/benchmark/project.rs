//! An initialised Terraform directory that uses one of the two providers.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::Bench;
use crate::azure::{Azure, subnet_id};
use crate::fleet::readmes_block;
use crate::usage::{Ended, Usage, measure, observe};

pub const AZURERM_VERSION: &str = "4.74.0";
/// With this, which `vmss run` sets, azurerm leaves out its fixed waits.
const SKIP_WAITS: &str = "GO_AZURE_SDK_SKIP_POLLING_DELAY";

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    Ours,
    /// Ours, with a `policy` that gives every set the README's block.
    OursWithPolicy,
    Azurerm,
}

pub struct Project<'a> {
    azure: &'a Azure,
    folder: TempDir,
    variables: Vec<(String, String)>,
    pub default_waits: bool,
}

impl<'a> Project<'a> {
    /// Both providers come from a filesystem mirror, and are checked against the lock file as a user's are.
    pub fn new(bench: &Bench, azure: &'a Azure, provider: Provider) -> Result<Self> {
        Self::of(include_str!("main.tf"), bench, azure, provider)
    }

    pub fn of(configuration: &str, bench: &Bench, azure: &'a Azure, provider: Provider) -> Result<Self> {
        let folder = TempDir::with_prefix("vmss-bench-")?;
        let mut project = Project { azure, folder, variables: Vec::new(), default_waits: false };
        project.set("subnet_id", subnet_id());
        project.write("main.tf", configuration)?;
        let (name, requirement, mirror) = match provider {
            Provider::Azurerm => ("azurerm", format!("version = \"{AZURERM_VERSION}\""), bench.mirror.clone()),
            Provider::Ours | Provider::OursWithPolicy => {
                project.write("main.tf", &configuration.replace("# ours: ", ""))?;
                measure(project.command(bench.binaries.join("vmss")).arg("install"))?;
                let mirror = project.folder.path().join(".terraform.d/plugins");
                ("vmss", "source = \"terraform.local/vmss/vmss\"".to_owned(), mirror)
            }
        };
        let required = format!("terraform {{\nrequired_providers {{\n{name} = {{ {requirement} }}\n}}\n}}\n");
        let policy = match provider {
            Provider::OursWithPolicy => format!("policy {{\nrollout {{\n{}\n}}\n}}\n", readmes_block()?.join("\n")),
            Provider::Ours | Provider::Azurerm => String::new(),
        };
        project.write("providers.tf", &format!("{required}provider \"{name}\" {{\nfeatures {{}}\n{policy}}}\n"))?;
        project.terraform(&["init", &format!("-plugin-dir={}", mirror.display())])?;
        Ok(project)
    }

    pub fn set(&mut self, variable: &str, value: impl ToString) {
        self.variables.push((format!("TF_VAR_{variable}"), value.to_string()));
    }

    pub fn read(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.folder.path().join(name))?)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), text)?)
    }

    pub fn apply(&self) -> Result<Usage> {
        self.terraform(&["apply", "-auto-approve"])
    }

    /// Applies the plan that was saved as `plan`, to every resource at once. It may fail.
    pub fn try_apply(&self) -> Result<Ended> {
        observe(self.command("terraform").args(["apply", "-parallelism=200", "plan"]))
    }

    pub fn save_plan(&self, name: &str) -> Result<Usage> {
        self.terraform(&["plan", &format!("-out={name}")])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Fails unless the plan is empty.
    pub fn plan(&self) -> Result<Usage> {
        self.terraform(&["plan", "-detailed-exitcode"])
    }

    pub fn destroy(&self) -> Result<Usage> {
        self.terraform(&["destroy", "-auto-approve"])
    }

    fn terraform(&self, arguments: &[&str]) -> Result<Usage> {
        measure(self.command("terraform").args(arguments))
    }

    /// None of the user's own settings or logins reach it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().env("HOME", self.folder.path());
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs([("CHECKPOINT_DISABLE", "1"), ("TF_INPUT", "0"), ("TF_CLI_ARGS", "-no-color")]);
        command.envs(self.azure.environment.iter().filter(|(name, _)| !(self.default_waits && *name == SKIP_WAITS)));
        command.envs(self.variables.iter().cloned());
        command
    }
}
