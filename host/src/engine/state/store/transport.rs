//! Carries `object_store`'s requests with the HTTP client that downloads plugins, which spares a second one.

use std::time::Duration;

use async_trait::async_trait;
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};

use crate::fetch::{agent_settings, send_request};

/// Makes clients whose every request ends within this time.
#[derive(Debug)]
pub struct Transport(pub Duration);

/// One such client. It blocks, so it needs a thread of its own.
#[derive(Debug)]
struct Carrier(ureq::Agent);

impl HttpConnector for Transport {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let allows_http = options.get_config_value(&ClientConfigKey::AllowHttp).is_some_and(|flag| flag == "true");
        let settings = agent_settings().https_only(!allows_http).timeout_global(Some(self.0));
        Ok(HttpClient::new(Carrier(settings.build().into())))
    }
}

#[async_trait]
impl HttpService for Carrier {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let answer = match body.is_empty() && head.method == http::Method::GET {
            true => send_request(&self.0, http::Request::from_parts(head, ())),
            false => send_request(&self.0, http::Request::from_parts(head, &body[..])),
        };
        let (head, mut body) = answer.map_err(classified)?.into_parts();
        Ok(HttpResponse::from_parts(head, body.with_config().read_to_vec().map_err(classified)?.into()))
    }
}

/// The kind tells `object_store` whether it may try again.
fn classified(cause: ureq::Error) -> HttpError {
    let kind = match &cause {
        ureq::Error::Timeout(_) => HttpErrorKind::Timeout,
        ureq::Error::ConnectionFailed | ureq::Error::HostNotFound => HttpErrorKind::Connect,
        // Every write is conditional, or of the backup, so sending one twice does no harm.
        ureq::Error::Io(_) => HttpErrorKind::Request,
        _ => HttpErrorKind::Unknown,
    };
    HttpError::new(kind, cause)
}
