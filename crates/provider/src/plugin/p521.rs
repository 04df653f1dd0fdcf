//! Terraform signs its side of the handshake with a P-521 key, which ring cannot verify.

use p521::ecdsa::signature::Verifier;
use p521::ecdsa::{Signature, VerifyingKey};
use rustls::SignatureScheme;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id};

#[derive(Debug)]
struct P521;

/// A process calls this once, so the list may live for ever, as rustls needs it to.
pub fn added_to(algorithms: WebPkiSupportedAlgorithms) -> WebPkiSupportedAlgorithms {
    const OURS: &[&dyn SignatureVerificationAlgorithm] = &[&P521];
    let mapping = [algorithms.mapping, &[(SignatureScheme::ECDSA_NISTP521_SHA512, OURS)]].concat();
    WebPkiSupportedAlgorithms { mapping: mapping.leak(), ..algorithms }
}

impl SignatureVerificationAlgorithm for P521 {
    fn verify_signature(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let key = VerifyingKey::from_sec1_bytes(public_key).map_err(|_| InvalidSignature)?;
        let signature = Signature::from_der(signature).map_err(|_| InvalidSignature)?;
        key.verify(message, &signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_SHA512
    }
}

#[test]
fn only_the_keys_own_signature_of_the_message_is_accepted() {
    use p521::ecdsa::SigningKey;
    use p521::ecdsa::signature::Signer;
    let [ours, other] = [1, 2].map(|byte| SigningKey::from_slice(&[[0].as_slice(), &[byte; 65]].concat()).unwrap());
    let signature: Signature = ours.sign(b"handshake");
    let accepts = |key: &SigningKey, message: &[u8]| {
        let public = VerifyingKey::from(key).to_sec1_point(false);
        P521.verify_signature(public.as_bytes(), message, signature.to_der().as_bytes()).is_ok()
    };
    assert_eq!(
        [accepts(&ours, b"handshake"), accepts(&ours, b"another"), accepts(&other, b"handshake")],
        [true, false, false]
    );
}
