//! An ARM request as the routes see it, with the conventions that they share: options, paging and ETags.

use std::cell::RefCell;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::error::{Error, Result, require};
use crate::id::Id;
use crate::message::{Request, Response};
use crate::world::World;

/// An ARM request that has been read and let in.
pub(crate) struct Call<'a> {
    pub request: &'a Request,
    pub method: &'a str,
    /// The path, decoded.
    pub id: Id,
    /// An object, or null if there was no body.
    pub body: Value,
    pub api_version: String,
    pub origin: String,
    /// The client sleeps on the emulator's clock, so its polls must not move it.
    pub own_clock: bool,
    /// A fault wants this call's operation to fail so.
    pub doom: Option<Error>,
}

impl Call<'_> {
    pub fn not_modelled(&self) -> Error {
        Error::not_modelled(self.method, &self.id)
    }

    /// Whether `$expand` names this member.
    pub fn expands(&self, member: &str) -> bool {
        let expand = self.request.parameter("$expand").unwrap_or_default();
        expand.split(',').any(|name| name.trim().eq_ignore_ascii_case(member))
    }

    /// The value that `$filter` demands of a member, in lower case, as in `location eq 'westeurope'`.
    pub fn filtered(&self, member: &str) -> Option<String> {
        let filter = self.request.parameter("$filter")?.to_lowercase();
        let (_, rest) = filter.split_once(&format!("{} eq '", member.to_lowercase()))?;
        Some(rest.split('\'').next()?.to_owned())
    }

    /// Recorded: a VM that is read with its instance view has its ETag only in the body.
    pub fn has_etag_header(&self) -> bool {
        !self.expands("instanceView")
    }

    pub fn forces_deletion(&self) -> bool {
        self.request.parameter("forceDeletion").is_some_and(|force| force.eq_ignore_ascii_case("true"))
    }

    pub fn url<'a>(&self, path: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        format!("{}{path}?{query}", self.origin)
    }

    /// One page of a list. `items` come in the order of their keys, which is what `nextLink`
    /// resumes from, so that a change between pages neither skips nor repeats an item.
    pub fn page<T>(
        &self,
        world: &World,
        items: impl Iterator<Item = (String, T)>,
        render: impl Fn(T) -> Value,
    ) -> Response {
        let from = self.request.parameter("$skiptoken").unwrap_or_default();
        let mut items = items.skip_while(|(key, _)| *key < from);
        let shown: Vec<_> = items.by_ref().take(world.scenario.unknowns.page_size.get()).collect();
        let next_link = items.next().map(|(next, _)| {
            let kept: Vec<_> =
                self.request.parameters().filter(|(name, _)| !name.eq_ignore_ascii_case("$skiptoken")).collect();
            let kept = kept.iter().map(|(name, value)| (name.as_ref(), value.as_ref()));
            self.url(self.request.path(), kept.chain([("$skiptoken", next.as_str())]))
        });
        Response::ok(&Page {
            next_link,
            value: OneByOne(RefCell::new(shown.into_iter().map(|(_, item)| render(item)))),
        })
    }

    /// Checks `If-Match` and `If-None-Match` against the ETag, which is `None` for a missing resource.
    pub fn check_etag(&self, etag: Option<&str>) -> Result {
        let failed = |message| Error::new(412, "PreconditionFailed", message);
        let agrees =
            |wanted: &str| etag.is_some_and(|etag| wanted == "*" || wanted.trim_matches('"') == etag.trim_matches('"'));
        if let Some(wanted) = self.request.header("if-match").filter(|wanted| !wanted.is_empty() && !agrees(wanted)) {
            let etag = etag.unwrap_or("\"\"");
            return Err(failed(format!(
                "Etag provided in if-match header {wanted} does not match etag {etag} of resource."
            )));
        }
        match self.request.header("if-none-match") {
            None | Some("") => Ok(()),
            Some("*") => require(etag.is_none(), || {
                failed("The resource already exists, and the if-none-match header forbids changing it.".into())
            }),
            // The spec says that any other value is an error.
            Some(_) => Err(Error::bad_request("The only value of the if-none-match header that is supported is '*'.")),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    next_link: Option<String>,
    value: T,
}

/// Writes each document out and drops it before the next is built, which is much quicker for a long list.
struct OneByOne<I>(RefCell<I>);

impl<I: Iterator<Item = Value>> Serialize for OneByOne<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_seq(&mut *self.0.borrow_mut())
    }
}
