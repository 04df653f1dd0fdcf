//! The secrets that a request carried, kept out of its errors: a server may quote a value that it refuses.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    const MEMBERS: [&str; 5] = ["adminPassword", "customData", "userData", "protectedSettings", "content"];
    /// Shorter values, such as "true", would blank out ordinary words.
    pub(crate) const MIN_BYTES: usize = 6;

    pub fn of(body: Option<&Json>) -> Self {
        let mut found = Vec::new();
        let mut left: Vec<_> = body.map(|body| (body, false)).into_iter().collect();
        while let Some((value, secret)) = left.pop() {
            match value {
                Json::String(text) if secret && text.len() >= Self::MIN_BYTES => {
                    found.push(text.clone());
                    found.extend(decoded_lines(text));
                }
                Json::Array(items) => left.extend(items.iter().map(|item| (item, secret))),
                Json::Object(members) => left.extend(
                    members.iter().map(|(name, member)| (member, secret || Self::MEMBERS.contains(&name.as_str()))),
                ),
                _ => {}
            }
        }
        Self::default().and(Self(found))
    }

    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        // One secret may contain another.
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        self
    }

    /// Terraform does not tell a provider which values are sensitive, so any argument of a command may be.
    pub fn of_arguments(arguments: &[String]) -> Self {
        let value = |word: &String| match word.split_once('=') {
            Some((name, value)) if !name.contains(' ') => Some(value.to_owned()),
            _ => (!word.starts_with('-')).then(|| word.clone()),
        };
        Self::default().and(Self(arguments.iter().filter_map(value).filter(|it| it.len() >= Self::MIN_BYTES).collect()))
    }

    /// The one secret that a login sent.
    pub(crate) fn only(secret: Option<&str>) -> Self {
        Self(secret.filter(|secret| !secret.is_empty()).map(str::to_owned).into_iter().collect())
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "(secret)"))
    }
}

/// Custom data and an extension's script travel as base64, and a machine or a hook prints them as text.
fn decoded_lines(secret: &str) -> Vec<String> {
    let text = BASE64_STANDARD.decode(secret).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    text.lines().map(str::trim).filter(|line| line.len() >= Secrets::MIN_BYTES).map(str::to_owned).collect()
}
