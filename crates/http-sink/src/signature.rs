//! The headers of Standard Webhooks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use braidstream_sink::Error;
use ring::hmac;

/// The least that the standard allows.
const SHORTEST_SECRET: usize = 24;

/// While a secret is being replaced, there are two.
#[derive(Default)]
pub(super) struct Secrets(Vec<hmac::Key>);

impl Secrets {
    pub(super) fn add(&mut self, text: &str) -> Result<(), Error> {
        let secret = STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text)).ok();
        let secret = secret.filter(|it| it.len() >= SHORTEST_SECRET).ok_or_else(|| {
            Error::Invalid(format!(
                "a signing secret must be whsec_ and then at least {SHORTEST_SECRET} bytes in base64"
            ))
        })?;
        self.0.push(hmac::Key::new(hmac::HMAC_SHA256, &secret));
        Ok(())
    }

    /// The value of `webhook-signature`, if there is a secret.
    pub(super) fn sign(&self, id: &str, seconds: i64, body: &[u8]) -> Option<String> {
        let sign = |key| {
            let mut signer = hmac::Context::with_key(key);
            signer.update(format!("{id}.{seconds}.").as_bytes());
            signer.update(body);
            format!("v1,{}", STANDARD.encode(signer.sign()))
        };
        self.0.iter().map(sign).reduce(|all, next| format!("{all} {next}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standards_own_example_gets_its_signature() {
        let mut secrets = Secrets::default();
        let sign = |secrets: &Secrets| {
            secrets.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, br#"{"test": 2432232314}"#)
        };
        assert_eq!(sign(&secrets), None);
        secrets.add("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        secrets.add("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        assert_eq!(
            sign(&secrets).unwrap(),
            ["v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; 2].join(" ")
        );
    }

    #[test]
    fn a_password_is_no_secret_and_is_not_repeated() {
        for text in ["hunter2", "whsec_hunter22", ""] {
            let message = Secrets::default().add(text).unwrap_err().to_string();
            assert!(message.contains("whsec_") && !message.contains("hunter2"), "{message}");
        }
    }
}
