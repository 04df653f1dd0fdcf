//! The formats that are particular to one kind of argument.

pub(crate) mod account;
pub mod duration;
pub mod id;
pub(crate) mod name;
pub(crate) mod time_zone;

use compact_str::CompactString;

use crate::format::{Custom, Format, Spelling};
use crate::value::Value;

/// Declares a `Format` from what it says, how it is compared and what it accepts.
macro_rules! custom {
    ($says:expr, $spelling:expr, $accepts:expr) => {
        $crate::format::Format::Custom(&$crate::format::Custom { says: $says, spelling: $spelling, accepts: $accepts })
    };
}
pub(crate) use custom;

pub(crate) const COUNT: Format = Format::Range(0, i32::MAX as i64);
pub(crate) const POSITIVE: Format = Format::Range(1, i32::MAX as i64);

pub(crate) const TAGS: Format = Format::Custom(&Custom {
    says: "at most 50 tags, with names of up to 512 characters and values of up to 256",
    spelling: Spelling::Exact,
    accepts: |tags| match tags {
        Value::Map(tags) => {
            let fits = |(name, value): (&CompactString, &Value)| {
                name.chars().count() <= 512 && value.text().chars().count() <= 256
            };
            tags.values().filter(|value| !value.is_null()).count() <= 50 && tags.iter().all(fits)
        }
        _ => true,
    },
});

pub(crate) const PRICE: Format = custom!("`-1`, or a price of at least `0.00001`", Spelling::Exact, |price| {
    price.number().is_some_and(|price| price == -1.0 || price >= 0.00001)
});

pub(crate) const WEB_URL: Format =
    custom!("an `http` or `https` URL", Spelling::Tidied(trimmed), |url| after_scheme(url)
        .is_some_and(|rest| !rest.is_empty()));

pub(crate) const VERSIONED_SECRET_URL: Format = custom!(
    "the URL of one version of a Key Vault secret, `https://VAULT/secrets/NAME/VERSION`",
    Spelling::Tidied(trimmed),
    |url| after_scheme(url).is_some_and(|rest| rest.split('/').filter(|part| !part.is_empty()).count() == 4)
);

fn after_scheme(url: &Value) -> Option<&str> {
    let (scheme, rest) = url.text().trim().split_once("://")?;
    ["http", "https"].iter().any(|known| known.eq_ignore_ascii_case(scheme)).then_some(rest)
}

fn trimmed(text: &str) -> String {
    text.trim().to_owned()
}
