//! Where a cloud's Resource Manager and login service are.

use serde_json::Value as Json;
use url::Url;

use crate::error::{Error, ErrorKind};
use crate::settings::Settings;

pub(crate) struct Cloud {
    pub resource_manager: Url,
    pub login: Url,
    /// The emulator's route for waiting on its clock.
    pub sleep: Option<Url>,
    /// And for showing a rollout's events on its dashboard.
    pub progress: Option<Url>,
    /// One sleep can stand for several, which the emulators of earlier releases refuse.
    pub shares_clock: bool,
}

pub(crate) enum Source {
    Known(Box<Cloud>),
    Metadata(Url),
}

impl Cloud {
    pub fn source(settings: &Settings) -> Result<Source, Error> {
        let wrong = |message| Error::new(ErrorKind::Settings, message);
        if let Some(host) = &settings.metadata_host {
            let bare = host.trim_start_matches("https://").trim_end_matches('/');
            return https(&format!("https://{bare}/metadata/endpoints?api-version=2022-09-01"))
                .filter(|url| url.path() == "/metadata/endpoints")
                .map(Source::Metadata)
                .ok_or_else(|| wrong(format!("metadata_host {host:?} is not HOST or HOST:PORT.")));
        }
        let name = settings.environment.as_deref().unwrap_or("public");
        let (resource_manager, login) = match name.to_ascii_lowercase().as_str() {
            "public" | "global" => ("management.azure.com", "login.microsoftonline.com"),
            "usgovernment" | "usgovernmentl4" | "usgovernmentl5" | "dod" => {
                ("management.usgovcloudapi.net", "login.microsoftonline.us")
            }
            "china" => ("management.chinacloudapi.cn", "login.chinacloudapi.cn"),
            _ => {
                return Err(wrong(format!(
                    "environment {name:?} is not public, usgovernment or china. \
                     For any other cloud, set metadata_host."
                )));
            }
        };
        let url = |host| Url::parse(&format!("https://{host}")).map_err(|e| wrong(e.to_string()));
        let (resource_manager, login) = (url(resource_manager)?, url(login)?);
        Ok(Source::Known(Box::new(Self { resource_manager, login, sleep: None, progress: None, shares_clock: false })))
    }

    pub fn from_metadata(document: &Json) -> Result<Self, Error> {
        let endpoint = |pointer: &str| {
            document.pointer(pointer).and_then(Json::as_str).and_then(https).ok_or_else(|| {
                let message = format!("metadata_host's document has no https URL at {pointer}.");
                Error::new(ErrorKind::BadReply, message)
            })
        };
        let mut cloud = Self {
            resource_manager: endpoint("/resourceManager")?,
            login: endpoint("/authentication/loginEndpoint")?,
            sleep: None,
            progress: None,
            shares_clock: document["vmssEmulator"]["sharedClock"] == true,
        };
        cloud.sleep = document["vmssEmulator"]["sleep"].as_str().and_then(|url| cloud.own(url));
        cloud.progress = document["vmssEmulator"]["progress"].as_str().and_then(|url| cloud.own(url));
        Ok(cloud)
    }

    /// `url`, if it is on the Resource Manager's host and so may be sent a token.
    pub fn own(&self, url: &str) -> Option<Url> {
        https(url).filter(|url| url.origin() == self.resource_manager.origin())
    }

    /// What a token is asked for.
    pub fn audience(&self) -> String {
        self.resource_manager.origin().ascii_serialization()
    }
}

fn https(text: &str) -> Option<Url> {
    let anonymous = |url: &Url| url.username().is_empty() && url.password().is_none();
    Url::parse(text).ok().filter(|url| url.scheme() == "https" && anonymous(url))
}
