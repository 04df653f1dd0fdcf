//! Each login method, against stand-ins for the services that it talks to.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use ring::digest::{SHA256, digest};
use ring::signature::{RSA_PSS_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value as Json, json};
use vmss_arm::{Client, ErrorKind, Settings};

use crate::script::{Reply, SECRET_LOGIN, Stage, lost, ok, refusal, reply, settings, stage, stage_with, token};

/// Logs in with a client and tenant id plus `variables`, and makes one read.
async fn log_in(variables: &[(&str, &str)], replies: Vec<Reply>) -> Stage {
    let stage = stage_with(settings(&[&SECRET_LOGIN[..3], variables].concat()), replies);
    stage.get().await.unwrap();
    stage
}

async fn login_error(variables: &[(&str, &str)]) -> String {
    let stage = stage_with(settings(&[&SECRET_LOGIN[..3], variables].concat()), [ok()]);
    stage.get().await.unwrap_err().to_string()
}

fn form(request: &http::Request<Bytes>) -> HashMap<String, String> {
    url::form_urlencoded::parse(request.body()).into_owned().collect()
}

fn file(folder: &tempfile::TempDir, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    path.to_str().unwrap().to_owned()
}

#[tokio::test]
async fn login_is_lazy_and_done_once_for_all_callers() {
    let stage = stage([ok()]);
    assert!(stage.script.logins().is_empty());
    let (a, b, c) = tokio::join!(stage.get(), stage.get(), stage.get());
    assert!(a.is_ok() && b.is_ok() && c.is_ok());
    let [login] = &stage.script.logins()[..] else { panic!("not one login") };
    assert_eq!(login.uri(), "https://login.test/tenant/oauth2/v2.0/token");
    assert_eq!(
        (&*form(login)["client_secret"], &*form(login)["scope"]),
        ("MARKER-secret", "https://arm.test/.default")
    );
    assert_eq!(stage.script.requests()[2].headers()["authorization"], "Bearer token-1");
}

#[tokio::test]
async fn a_token_is_renewed_when_it_expires_or_is_refused() {
    let stage = stage([ok(), refusal(401, "ExpiredAuthenticationToken"), ok()]);
    stage.script.token_replies.lock().unwrap().extend([lost(), refusal(503, "X"), token("spent", 0)]);
    stage.get().await.unwrap();
    stage.get().await.unwrap();
    let bearers: Vec<_> = stage.script.requests().iter().map(|r| r.headers()["authorization"].clone()).collect();
    assert_eq!(bearers, ["Bearer spent", "Bearer token-4", "Bearer token-5"]);
}

#[tokio::test]
async fn a_reply_without_a_token_is_not_taken_for_an_empty_one() {
    let stage = stage([ok()]);
    stage.script.token_replies.lock().unwrap().push_back(ok());
    stage.get().await.unwrap();
    assert_eq!(stage.script.requests()[0].headers()["authorization"], "Bearer token-2");
}

#[tokio::test]
async fn a_token_that_is_always_refused_is_an_error() {
    let error = stage([refusal(401, "InvalidAuthenticationTokenTenant")]).get().await.unwrap_err();
    assert_eq!(error.code(), Some("InvalidAuthenticationTokenTenant"));
}

#[tokio::test]
async fn a_failed_login_names_the_methods_and_is_not_repeated_for_each_resource() {
    let stage = stage([ok()]);
    let wrong =
        reply(401, json!({"error": "invalid_client", "error_description": "AADSTS7000215: MARKER-secret is wrong."}));
    stage.script.token_replies.lock().unwrap().push_back(wrong);
    let (first, second) = tokio::join!(stage.get(), stage.get());
    assert_eq!(
        first.unwrap_err().to_string(),
        "Login to Azure by client secret failed: HTTP 401 Unauthorized. AADSTS7000215: (secret) is wrong.\n\
         Methods that come first and were passed over:\n  \
         client certificate: needs client_certificate or client_certificate_path"
    );
    assert_eq!((second.unwrap_err().kind(), stage.script.logins().len()), (ErrorKind::Login, 1));
    let none = login_error(&[("ARM_USE_CLI", "false")]).await;
    assert!(none.starts_with("No way to log in") && none.lines().count() == 8, "{none}");
}

#[tokio::test]
async fn files_are_read_as_people_save_them_and_must_agree_with_values() {
    let folder = tempfile::tempdir().unwrap();
    let (id, secret) = (file(&folder, "id", "client\r\n"), file(&folder, "secret", "\u{feff}s3cret\n"));
    let variables = [("ARM_CLIENT_ID", ""), ("ARM_CLIENT_ID_FILE_PATH", &id), ("ARM_CLIENT_SECRET_FILE_PATH", &secret)];
    let sent = form(&log_in(&variables, vec![ok()]).await.script.logins()[0]);
    assert_eq!((&*sent["client_id"], &*sent["client_secret"]), ("client", "s3cret"));
    let error = login_error(&[("ARM_CLIENT_SECRET", "other"), ("ARM_CLIENT_SECRET_FILE_PATH", &secret)]).await;
    assert!(error.contains("client_secret_file_path differs") && !error.contains("s3cret"), "{error}");
}

#[tokio::test]
async fn a_certificate_signs_an_assertion_and_comes_before_a_secret() {
    let key = rcgen::KeyPair::try_from(include_bytes!("throwaway-rsa-key.der").as_slice()).unwrap();
    let certificate = rcgen::CertificateParams::default().self_signed(&key).unwrap();
    let chain = [Certificate::from_der(certificate.der()).unwrap()];
    let chain = PrivateKeyChain::new(vec![1], PrivateKey::from_der(&key.serialize_der()).unwrap(), chain);
    let mut store = KeyStore::new();
    store.add_entry("login", KeyStoreEntry::PrivateKeyChain(chain));
    let pfx = store.writer("pass word ").encryption_iterations(10).mac_iterations(10).write().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (path, inline) = (file(&folder, "login.pfx", &pfx), STANDARD.encode(&pfx));

    for source in [("ARM_CLIENT_CERTIFICATE_PATH", &*path), ("ARM_CLIENT_CERTIFICATE", &*inline)] {
        let variables = [source, ("ARM_CLIENT_CERTIFICATE_PASSWORD", "pass word "), SECRET_LOGIN[3]];
        let sent = form(&log_in(&variables, vec![ok()]).await.script.logins()[0]);
        let (signed, signature) = sent["client_assertion"].rsplit_once('.').unwrap();
        let decode = |part: &str| URL_SAFE_NO_PAD.decode(part).unwrap();
        let public = UnparsedPublicKey::new(&RSA_PSS_2048_8192_SHA256, key.public_key_raw());
        public.verify(signed.as_bytes(), &decode(signature)).unwrap();
        let parts: [&str; 2] = signed.split_once('.').unwrap().into();
        let [header, claims] = parts.map(|part| serde_json::from_slice::<Json>(&decode(part)).unwrap());
        let thumbprint = URL_SAFE_NO_PAD.encode(digest(&SHA256, certificate.der()));
        assert_eq!((&header["alg"], &header["x5t#S256"]), (&json!("PS256"), &json!(thumbprint)));
        assert_eq!(
            (&claims["aud"], &claims["sub"]),
            (&json!("https://login.test/tenant/oauth2/v2.0/token"), &json!("client"))
        );
        assert!(login_error(&[source]).await.contains("client_certificate_password must be its password"));
    }
}

#[tokio::test]
async fn workload_identity_reads_its_rotated_token_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = file(&folder, "token", "first\n");
    let variables = [
        ("ARM_USE_AKS_WORKLOAD_IDENTITY", "TRUE"),
        ("ARM_CLIENT_ID", ""),
        ("AZURE_CLIENT_ID", "pod"),
        ("AZURE_FEDERATED_TOKEN_FILE", &path),
    ];
    let stage = log_in(&variables, vec![ok(), refusal(401, "Expired"), ok()]).await;
    file(&folder, "token", "second");
    stage.get().await.unwrap();
    let sent: Vec<_> = stage.script.logins().iter().map(form).collect();
    assert_eq!(
        [&sent[0]["client_id"], &sent[0]["client_assertion"], &sent[1]["client_assertion"]],
        ["pod", "first", "second"]
    );
}

#[tokio::test]
async fn an_oidc_token_is_used_only_when_asked_for() {
    let stage = log_in(&[("ARM_USE_OIDC", "1"), ("ARM_OIDC_TOKEN", "jwt")], vec![ok()]).await;
    assert_eq!(form(&stage.script.logins()[0])["client_assertion"], "jwt");
    assert!(login_error(&[("ARM_OIDC_TOKEN", "jwt")]).await.contains("OIDC token: needs use_oidc = true"));
}

#[tokio::test]
async fn github_actions_and_azure_pipelines_hand_out_the_assertion() {
    let github =
        [("ACTIONS_ID_TOKEN_REQUEST_URL", "https://ci.test/t?job=1"), ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job")];
    let sovereign = [("ARM_OIDC_REQUEST_URL", "https://ci.test/t?audience=own"), github[0], github[1]];
    let pipelines = [
        ("SYSTEM_OIDCREQUESTURI", "https://ci.test/t"),
        ("SYSTEM_ACCESSTOKEN", "job"),
        ("ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID", "c1"),
    ];
    for (variables, member, expected) in [
        (&github[..], "value", "GET https://ci.test/t?job=1&audience=api%3A%2F%2FAzureADTokenExchange"),
        (&sovereign[..], "value", "GET https://ci.test/t?audience=own"),
        (&pipelines[..], "oidcToken", "POST https://ci.test/t?api-version=7.1&serviceConnectionId=c1"),
    ] {
        let variables = [variables, &[("ARM_USE_OIDC", "true")]].concat();
        let script = log_in(&variables, vec![reply(200, json!({ member: "jwt" })), ok()]).await.script;
        let request = &script.requests()[0];
        assert_eq!(format!("{} {}", request.method(), request.uri()), expected);
        assert_eq!(request.headers()["authorization"], "Bearer job");
        assert_eq!(form(&script.logins()[0])["client_assertion"], "jwt");
    }
}

#[tokio::test]
async fn a_managed_identity_asks_its_endpoint() {
    for name in ["ARM_MSI_ENDPOINT", "IDENTITY_ENDPOINT"] {
        let variables = [("ARM_USE_MSI", "true"), (name, "http://msi.test/token"), ("IDENTITY_HEADER", "h")];
        let requests = log_in(&variables, vec![managed_token(), ok()]).await.script.requests();
        assert_eq!(
            requests[0].uri(),
            "http://msi.test/token?api-version=2019-08-01&resource=https%3A%2F%2Farm.test&client_id=client"
        );
        assert_eq!([&requests[0].headers()["metadata"], &requests[0].headers()["x-identity-header"]], ["true", "h"]);
        assert_eq!(requests[1].headers()["authorization"], "Bearer managed");
    }
}

#[tokio::test]
async fn an_update_of_the_instance_metadata_service_is_waited_out() {
    let at = |endpoint| [("ARM_USE_MSI", "true"), ("ARM_MSI_ENDPOINT", endpoint)];
    let replies = || vec![refusal(404, "X"), refusal(410, "X"), managed_token(), ok()];
    let script = log_in(&at("http://msi.test/metadata/identity/oauth2/token"), replies()).await.script;
    assert_eq!(script.requests()[3].headers()["authorization"], "Bearer managed");
    assert!(script.requests()[0].uri().query().unwrap().starts_with("api-version=2018-02-01&"));
    let mistyped = stage_with(settings(&[&SECRET_LOGIN[..3], &at("http://msi.test/tokn")].concat()), replies());
    assert!(mistyped.get().await.unwrap_err().message().contains("HTTP 404 Not Found. Because."));
}

fn managed_token() -> Reply {
    reply(200, json!({"access_token": "managed", "expires_on": "4000000000"}))
}

#[cfg(unix)]
#[tokio::test]
async fn the_azure_cli_gives_the_token_and_the_subscription() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    assert!(login_error(&[("PATH", path)]).await.contains("az is not on PATH"));

    let az =
        file(&folder, "az", "#!/bin/sh\nprintf '{\"id\": \"cli-subscription\", \"accessToken\": \"%s\"}' \"$*\"\n");
    std::fs::set_permissions(az, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let stage = log_in(&[("PATH", path)], vec![ok()]).await;
    assert_eq!(
        stage.script.requests()[0].headers()["authorization"],
        "Bearer account get-access-token --scope https://arm.test/.default --tenant tenant --output json"
    );
    assert_eq!(stage.client.subscription(&stage.ctx).await.unwrap(), "cli-subscription");

    // Another method's identity need not see the CLI's subscription.
    let stage = log_in(&[("PATH", path), SECRET_LOGIN[3]], vec![ok()]).await;
    assert!(stage.client.subscription(&stage.ctx).await.unwrap_err().message().contains("ARM_SUBSCRIPTION_ID"));
}

#[tokio::test]
async fn auxiliary_tenants_partner_and_correlation_ids_reach_the_headers() {
    let variables = [
        SECRET_LOGIN[3],
        ("ARM_AUXILIARY_TENANT_IDS", "a; b"),
        ("ARM_PARTNER_ID", "1234"),
        ("ARM_CORRELATION_REQUEST_ID", "c"),
    ];
    let script = log_in(&variables, vec![ok()]).await.script;
    let headers = script.requests()[0].headers().clone();
    assert_eq!(script.logins()[2].uri().path(), "/b/oauth2/v2.0/token");
    assert_eq!(headers["x-ms-authorization-auxiliary"], "Bearer token-2, Bearer token-3");
    assert_eq!(headers["x-ms-correlation-request-id"], "c");
    assert!(headers["user-agent"].to_str().unwrap().ends_with(" pid-1234"));
    let script = log_in(&[SECRET_LOGIN[3], ("ARM_DISABLE_CORRELATION_REQUEST_ID", "true")], vec![ok()]).await.script;
    assert!(!script.requests()[0].headers().contains_key("x-ms-correlation-request-id"));
}

#[tokio::test]
async fn each_cloud_has_its_hosts() {
    for (name, arm, login) in [
        ("", "management.azure.com", "login.microsoftonline.com"),
        ("USGovernment", "management.usgovcloudapi.net", "login.microsoftonline.us"),
        ("china", "management.chinacloudapi.cn", "login.chinacloudapi.cn"),
    ] {
        // The script is the whole transport: nothing leaves the process.
        let script = log_in(&[SECRET_LOGIN[3], ("ARM_METADATA_HOSTNAME", ""), ("ARM_ENVIRONMENT", name)], vec![ok()])
            .await
            .script;
        assert_eq!((script.requests()[0].uri().host(), script.logins()[0].uri().host()), (Some(arm), Some(login)));
        assert!(!script.requests()[0].headers().contains_key("x-vmss-clock"));
    }
}

#[test]
fn the_block_wins_over_the_environment_and_bad_settings_are_named() {
    let block = Settings { tenant_id: Some("block".into()), client_id: Some(String::new()), ..Settings::default() };
    let merged = block.or_environment(|name| name.ends_with("NT_ID").then(|| "variable".into())).unwrap();
    assert_eq!((merged.tenant_id.as_deref(), merged.client_id.as_deref()), (Some("block"), Some("variable")));
    let not_a_flag = Settings::default().or_environment(|name| (name == "ARM_USE_MSI").then(|| "yes".into()));
    assert_eq!(not_a_flag.unwrap_err().message(), "ARM_USE_MSI is \"yes\". Use true or false.");
    for (variable, value, named) in [
        ("ARM_ENVIRONMENT", "mars", "environment"),
        ("ARM_METADATA_HOSTNAME", "host/path", "metadata_host"),
        ("ARM_TENANT_ID", "../x", "tenant_id"),
        ("ARM_SUBSCRIPTION_ID", "--debug", "subscription_id"),
        ("ARM_AUXILIARY_TENANT_IDS", "a;b;c;d", "auxiliary_tenant_ids"),
    ] {
        assert!(Client::new(settings(&[(variable, value)])).err().unwrap().message().contains(named));
    }
}
