//! What to ask of Azure: a route, and for a write its method, body and conditions.

use std::fmt;

use http::{HeaderName, Method, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;
use url::Url;

use crate::id::{IdError, ResourceId, segment};

const QUERY_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A path and query on the ARM host. Only checked names and the program's own literals enter the path.
#[derive(Clone, Debug)]
pub struct Route {
    segments: Vec<String>,
    query: String,
}

impl ResourceId {
    /// The route of this resource.
    pub fn at(&self, api_version: &str) -> Route {
        Route::new(self.segments(), api_version)
    }

    /// The route of this resource's group.
    pub fn group_at(&self, api_version: &str) -> Route {
        Route::new(self.segments().take(4), api_version)
    }
}

impl Route {
    pub fn subscription(subscription: &str, api_version: &str) -> Result<Self, IdError> {
        let subscription = segment("subscription id", subscription)?;
        Ok(Self::new(["subscriptions", &subscription].into_iter(), api_version))
    }

    /// Appends a collection or an action, such as `rollingUpgrades/latest`.
    pub fn join(mut self, path: &'static str) -> Self {
        self.segments.extend(path.split('/').map(str::to_owned));
        self
    }

    /// Appends a collection and the name of one of its items.
    pub fn item(self, collection: &'static str, name: &str) -> Result<Self, IdError> {
        let mut route = self.join(collection);
        route.segments.push(segment("name", name)?);
        Ok(route)
    }

    pub fn query(mut self, key: &'static str, value: &str) -> Self {
        if !self.query.is_empty() {
            self.query.push('&');
        }
        self.query.extend([key, "="]);
        self.query.extend(utf8_percent_encode(value, QUERY_VALUE));
        self
    }

    fn new<'a>(segments: impl Iterator<Item = &'a str>, api_version: &str) -> Self {
        let segments = segments.map(str::to_owned).collect();
        Self { segments, query: String::new() }.query("api-version", api_version)
    }

    pub(crate) fn under(&self, base: &Url) -> Url {
        let mut url = base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(&self.segments);
        }
        url.set_query(Some(&self.query));
        url
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.segments.iter().try_for_each(|segment| write!(f, "/{segment}"))
    }
}

/// A request that changes something. It has no `Debug`, because bodies hold secrets.
///
/// After a lost reply, PUT, PATCH and DELETE are sent again; POST is not. If the first attempt did
/// land, a conditional write then fails with 412 and [`crate::Error::may_have_been_accepted`].
#[derive(Clone)]
pub struct Request {
    pub(crate) method: Method,
    pub(crate) route: Route,
    pub(crate) body: Option<Json>,
    pub(crate) condition: Option<(HeaderName, String)>,
    pub(crate) repeatable: bool,
}

impl Request {
    pub fn new(method: Method, route: Route, body: Option<Json>) -> Self {
        let repeatable = method != Method::POST;
        Self { method, route, body, condition: None, repeatable }
    }

    pub fn put(route: Route, body: Json) -> Self {
        Self::new(Method::PUT, route, Some(body))
    }

    pub fn patch(route: Route, body: Json) -> Self {
        Self::new(Method::PATCH, route, Some(body))
    }

    pub fn post(route: Route, body: Option<Json>) -> Self {
        Self::new(Method::POST, route, body)
    }

    pub fn delete(route: Route) -> Self {
        Self::new(Method::DELETE, route, None)
    }

    pub fn body(&self) -> Option<&Json> {
        self.body.as_ref()
    }

    /// Only if the resource still has this ETag. `None` (a resource without one) sets no condition.
    pub fn if_match(mut self, etag: Option<&str>) -> Self {
        self.condition = etag.map(|etag| (header::IF_MATCH, etag.to_owned()));
        self
    }

    /// Only if the resource does not exist yet.
    pub fn if_none_match(mut self) -> Self {
        self.condition = Some((header::IF_NONE_MATCH, "*".to_owned()));
        self
    }

    /// Whether to send it again when an attempt may or may not have landed.
    pub fn repeatable(mut self, repeatable: bool) -> Self {
        self.repeatable = repeatable;
        self
    }
}
