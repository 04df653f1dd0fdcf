//! A client assertion signed with a PKCS#12 certificate.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use p12_keystore::{KeyStore, Pkcs12ImportPolicy};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PSS_SHA256, RsaKeyPair};
use serde_json::json;

use super::{Login, failed};
use crate::error::Error;
use crate::settings::Settings;

const LIFE_SECONDS: i64 = 600;

pub(super) fn assertion(login: &Login<'_>, tenant: &str, client_id: &str) -> Result<String, Error> {
    let password = login.settings.client_certificate_password.as_deref().unwrap_or_default();
    let store =
        KeyStore::from_pkcs12(&bundle(login.settings)?, password, Pkcs12ImportPolicy::Relaxed).map_err(|error| {
            failed(format!(
                "Cannot open the certificate ({error}). It must be PKCS#12 (.pfx), and \
                 client_certificate_password must be its password."
            ))
        })?;
    let (key, certificate) = (store.private_key_chain())
        .and_then(|(_, chain)| Some((chain.key().as_der(), chain.certs().first()?.as_der())))
        .ok_or_else(|| failed("The PKCS#12 file must hold a certificate and its private key."))?;
    let key =
        RsaKeyPair::from_pkcs8(key).map_err(|_| failed("The certificate's key must be RSA, of 2048 to 4096 bits."))?;

    // As in Microsoft's docs on certificate credentials. x5c lets an app that trusts a subject name and issuer
    // accept a renewed certificate.
    let header = json!({
        "alg": "PS256",
        "typ": "JWT",
        "x5t#S256": URL_SAFE_NO_PAD.encode(digest(&SHA256, certificate)),
        "x5c": [STANDARD.encode(certificate)],
    });
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({
        "aud": login.token_url(tenant),
        "iss": client_id,
        "sub": client_id,
        "jti": uuid::Uuid::new_v4().to_string(),
        "iat": now,
        "nbf": now,
        "exp": now + LIFE_SECONDS,
    });
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PSS_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| failed("Cannot sign with the certificate's key."))?;
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

fn bundle(settings: &Settings) -> Result<Vec<u8>, Error> {
    if let Some(text) = &settings.client_certificate {
        // `base64` wraps its output in lines.
        let joined: String = text.split_whitespace().collect();
        return STANDARD.decode(joined).map_err(|_| failed("client_certificate is not base64."));
    }
    let path = settings.client_certificate_path.as_deref().unwrap_or_default();
    std::fs::read(path).map_err(|error| failed(format!("client_certificate_path {path:?} cannot be read: {error}.")))
}
