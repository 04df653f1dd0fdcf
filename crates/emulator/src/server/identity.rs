//! The emulator's certificates and access key. The CA's own key is dropped once it has signed.

use std::sync::Arc;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};

use super::{Failure, StartError};
use crate::clock::Time;
use crate::kinds::{DATA_PLANE_DOMAIN, DATA_PLANE_SERVICES};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// macOS refuses a server certificate that lasts more than 825 days.
const VALID_DAYS: u32 = 800;
const RENEW_AFTER_DAYS: u32 = 700;

#[derive(Serialize, Deserialize)]
pub(crate) struct Identity {
    pub access_key: String,
    pub authority: String,
    certificate: String,
    private_key: String,
    issued: Time,
}

impl Identity {
    pub fn generate(access_key: &str) -> Result<Self, StartError> {
        Self::issue(access_key).map_err(|error| StartError::Certificate(error.into()))
    }

    fn issue(access_key: &str) -> Result<Self, rcgen::Error> {
        let issued = Time::wall();
        let parameters = |name: &str, hosts: Vec<String>| {
            let mut parameters = CertificateParams::new(hosts)?;
            parameters.distinguished_name.push(DnType::CommonName, name);
            parameters.not_before = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_millis(issued.0) - DAY;
            parameters.not_after = parameters.not_before + DAY * VALID_DAYS;
            Ok::<_, rcgen::Error>(parameters)
        };
        let mut authority = parameters("vmss emulator CA", Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let services = DATA_PLANE_SERVICES.iter().map(|service| format!("*.{service}.{DATA_PLANE_DOMAIN}"));
        let mut server =
            parameters("vmss emulator", services.chain(["127.0.0.1".into(), "localhost".into()]).collect())?;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python 3.13 verifies strictly, and demands this.
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = server.signed_by(&key, &authority)?.pem();
        Ok(Self {
            access_key: access_key.to_owned(),
            authority: authority.pem(),
            certificate,
            private_key: key.serialize_pem(),
            issued,
        })
    }

    pub fn is_fresh(&self) -> bool {
        (self.issued..self.issued + DAY * RENEW_AFTER_DAYS).contains(&Time::wall())
    }

    pub fn tls(&self) -> Result<Arc<ServerConfig>, Failure> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes())?];
        let key = PrivateKeyDer::from_pem_slice(self.private_key.as_bytes())?;
        #[expect(deprecated, reason = "the workspace's Cargo.toml says why it is ring")]
        let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        Ok(builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?.into())
    }
}
