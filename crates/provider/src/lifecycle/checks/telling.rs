//! What the checks found, as Terraform shows it.

use vmss_model::{Diagnostic, Path, Resource, Value, forecast, list};
use vmss_preflight::{Argument, Change, Finding, Gap, Report, Weight};

use super::arguments::{DISK_SIZE, path_of};

const IF_NOT_CURED: &str = "Unless that is cured by then, the apply stops before it changes this resource.";
pub(super) const CURE_FIRST: &str = "Terraform deletes a resource before it makes what the replacement depends on, so \
    if another resource of this plan is the cure, apply that first, with -target.";

/// The resource that findings are about.
pub(super) struct Subject<'a> {
    pub resource: &'a Resource,
    pub value: &'a Value,
}

impl Subject<'_> {
    /// Terraform shows only one of the warnings that share a summary, so those of one argument are joined.
    pub fn at_plan(&self, findings: &[Finding], change: &Change) -> Vec<Diagnostic> {
        let mut said: Vec<Diagnostic> = Vec::new();
        for finding in findings {
            let mut next = self.one_at_plan(finding);
            match said.iter_mut().find(|earlier| earlier.summary == next.summary) {
                Some(earlier) => earlier.detail = format!("{}\n{}", next.detail, earlier.detail),
                None => {
                    if finding.weight == Weight::Curable {
                        next.detail += &format!("\n{IF_NOT_CURED}");
                        if let Change::Replace { .. } = change {
                            next.detail += &format!(" {CURE_FIRST}");
                        }
                    }
                    said.push(next);
                }
            }
        }
        said
    }

    fn one_at_plan(&self, finding: &Finding) -> Diagnostic {
        let (path, title) = (self.path(finding), forecast::title(self.value));
        let what = path.map_or(format!("The change to {title}"), |path| format!("{path} of {title}"));
        let detail = format!("{} {}", finding.clash, finding.fix);
        let said = match finding.weight {
            Weight::Refusal => Diagnostic::error(format!("{what} cannot work"), detail),
            Weight::Curable => Diagnostic::warning(format!("{what} would fail now"), detail),
            Weight::Doubt => Diagnostic::warning(format!("{what} may not work"), detail),
        };
        said.at(path.and_then(|path| path.split('.').next()).map(Path::root).unwrap_or_default())
    }

    /// One line for each finding that stops the apply.
    pub fn at_apply(&self, report: &Report) -> String {
        let line = |finding: &Finding| {
            let path = self.path(finding).map(|path| format!("{path}: ")).unwrap_or_default();
            format!("{path}{} {}\n", finding.clash, finding.fix)
        };
        report.findings.iter().filter(|finding| finding.blocks()).map(line).collect()
    }

    pub fn growing_disk(&self, least: Option<u64>) -> Option<Diagnostic> {
        let has = self.value.at(DISK_SIZE).number()?;
        let least = least.filter(|least| *least as f64 > has)?;
        let detail = format!(
            "{DISK_SIZE} is not given, so it follows the new image from {has} to {least} GiB. Azure cannot shrink it again."
        );
        Some(
            Diagnostic::warning(format!("The OS disks of {} grow", forecast::title(self.value)), detail)
                .at(Path::root("os_disk")),
        )
    }

    /// A lock is no argument's doing.
    fn path(&self, finding: &Finding) -> Option<&'static str> {
        (finding.argument != Argument::Name).then(|| path_of(finding.argument, self.resource, self.value))
    }
}

pub(super) fn of_failed_reads<'a>(gaps: impl Iterator<Item = &'a Gap>) -> Option<Diagnostic> {
    let lines: String =
        gaps.filter_map(|gap| Some(format!("For {}: {}\n", gap.topic, gap.failure.as_ref()?))).collect();
    let detail = format!(
        "{lines}Azure will judge that during the apply. If a right is missing, the manual's page on checks lists those that are needed."
    );
    (!lines.is_empty()).then(|| Diagnostic::warning("Some checks could not read what they need from Azure", detail))
}

/// A sentence for the forecast of a replacement.
pub(super) fn of_unchecked_replacement(gaps: &[Gap]) -> Option<String> {
    let topics = list(gaps.iter().map(|gap| gap.topic), "and");
    (!gaps.is_empty()).then(|| {
        format!(" Not checked for the new one: {topics}. If Azure refuses it after the old one is deleted, there will be none.")
    })
}
