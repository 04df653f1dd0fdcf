//! A legacy set's custom data. It may be written as plain text, and azurerm's state holds its base64 or its digest.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value as Json;
use sha1::{Digest, Sha1};

use crate::codec::Codec;
use crate::format::{Format, Spelling, unwrapped};
use crate::formats::custom;
use crate::kinds::SetKind;
use crate::resource::{Family, Resource};
use crate::value::Value;

const PATH: &str = "os_profile.custom_data";

/// Plain text or base64. azurerm's state may hold either, or the SHA-1 of the base64.
pub(super) const CUSTOM_DATA: Format = custom!("text or base64", Spelling::Keyed(digest), |_| true);

pub(super) const AS_BASE64: Codec =
    Codec { encode: |data| data.as_str().filter(|data| !is_digest(data)).map(base64).into(), decode: Json::clone };

impl Resource {
    /// Plans new custom data in the base64 that azurerm's state has.
    pub fn encode_legacy_data(&self, planned: &mut Value, prior: &Value) {
        if let Some(data) = self.new_legacy_data(planned, prior) {
            planned.set(PATH, base64(data).into());
        }
    }

    /// A plan that azurerm has saved has only the digest of new data. This puts the data back.
    pub fn reveal(&self, planned: &mut Value, prior: &Value, config: &Value) {
        let given = config.at(PATH).text();
        if self.new_legacy_data(planned, prior).is_some_and(|shown| shown == digest(given)) {
            planned.set(PATH, base64(given).into());
        }
    }

    /// Where such a plan has only the digest of new data, marks the data as not known.
    pub(crate) fn unknow_concealed(&self, planned: &mut Value, prior: &Value) {
        let is_new = |data: &str| is_digest(data) && data != digest(prior.at(PATH).text());
        if self.new_legacy_data(planned, prior).is_some_and(is_new) {
            planned.set(PATH, Value::Unknown);
        }
    }

    fn new_legacy_data<'a>(&self, planned: &'a Value, prior: &Value) -> Option<&'a str> {
        let data = planned.at(PATH).text();
        let is_new = !data.is_empty() && data != prior.at(PATH).text();
        (self.family == Family::ScaleSet(SetKind::Legacy) && is_new).then_some(data)
    }
}

fn base64(data: &str) -> String {
    let compact: String = data.chars().filter(|c| !"\r\n".contains(*c)).collect();
    if BASE64.decode(&compact).is_ok() { unwrapped(data) } else { BASE64.encode(data) }
}

fn is_digest(data: &str) -> bool {
    data.len() == 40 && data.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn digest(data: &str) -> String {
    if is_digest(data) || data.is_empty() { data.to_owned() } else { format!("{:x}", Sha1::digest(base64(data))) }
}
