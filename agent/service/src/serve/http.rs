//! The `[http]` listener. `/metrics` and `/healthz` hold no log text and are open; the rest needs
//! a token.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use regionwatch_engine::protocol::Request;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::{ACCEPT_PAUSE, Connections, MAX_REQUEST, metrics};
use crate::agent::{Handle, Input, condition};
use crate::{config, net, text};

const SHORTEST_TOKEN: usize = 16;
const REBIND: Duration = Duration::from_secs(10);

/// The tokens and the certificate, as read at the last start or reload.
pub struct Access {
    read_token: Option<String>,
    write_token: Option<String>,
    tls: Option<TlsAcceptor>,
}

#[derive(Clone, Copy, PartialEq)]
enum Right {
    Read,
    Write,
}

type Refusal = (StatusCode, &'static str);

impl Access {
    pub fn load(config: &config::Http) -> anyhow::Result<Access> {
        let read_token = config.read_token_file.as_deref().map(token).transpose()?;
        let write_token = config.write_token_file.as_deref().map(token).transpose()?;
        ensure!(
            read_token.is_none() || read_token != write_token,
            "[http]: the read token and the write token must differ"
        );
        let files = config.cert_file.as_deref().zip(config.key_file.as_deref());
        let tls = files.map(|(cert, key)| acceptor(cert, key)).transpose()?;
        Ok(Access { read_token, write_token, tls })
    }

    fn right_of(&self, headers: &HeaderMap) -> Result<Right, Refusal> {
        if self.read_token.is_none() && self.write_token.is_none() {
            return Err((StatusCode::FORBIDDEN, "this agent has no http.read_token_file\n"));
        }
        let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let shown = value
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (_, shown) = shown.ok_or((StatusCode::UNAUTHORIZED, "a token is needed\n"))?;
        let is = |token: &Option<String>| {
            token
                .as_ref()
                .is_some_and(|token| token.as_bytes().ct_eq(shown.trim().as_bytes()).into())
        };
        match () {
            () if is(&self.write_token) => Ok(Right::Write),
            () if is(&self.read_token) => Ok(Right::Read),
            () => Err((StatusCode::UNAUTHORIZED, "the token is wrong\n")),
        }
    }
}

fn token(path: &Path) -> anyhow::Result<String> {
    let token = text::read_secret(path)?;
    ensure!(
        token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "the token in {} must be {SHORTEST_TOKEN} or more ASCII characters without spaces, such as \
         the output of `openssl rand -hex 32`",
        path.display()
    );
    Ok(token)
}

fn acceptor(cert_file: &Path, key_file: &Path) -> anyhow::Result<TlsAcceptor> {
    let name = key_file.display();
    let pem = text::read(key_file).with_context(|| format!("cannot read {name}"))?;
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok();
    let key = key.with_context(|| format!("{name} holds no unencrypted PEM private key"))?;
    let config = rustls::ServerConfig::builder_with_provider(net::crypto().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(net::certificates(cert_file)?, key)
        .with_context(|| format!("cannot use {name} with {}", cert_file.display()))?;
    Ok(Arc::new(config).into())
}

pub fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address).and_then(|listener| {
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener)
    });
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!("listening on {}", listener.local_addr()?);
    Ok(listener)
}

/// `listener` is bound to the configured address, and follows it through reloads.
pub async fn serve(mut listener: Option<TcpListener>, handle: Handle) {
    let mut setups = handle.setups();
    let mut setup = setups.borrow_and_update().clone();
    let mut connections = Connections::default();
    loop {
        let address = setup.config.http.listen;
        tokio::select! {
            Some(accepted) = async { Some(listener.as_ref()?.accept().await) } => {
                match (accepted, setup.http.clone()) {
                    (Ok((stream, _)), Some(access)) => connections.add(converse(stream, access, handle.clone())),
                    _ => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
                continue;
            }
            _ = setups.changed() => setup = setups.borrow_and_update().clone(),
            () = tokio::time::sleep(REBIND), if address.is_some() && listener.is_none() => {}
        }
        if listener.is_none() || setup.config.http.listen != address {
            listener = None;
            let mut conditions = Vec::new();
            match setup.config.http.listen.map(bind).transpose() {
                Ok(bound) => listener = bound,
                Err(error) => {
                    conditions.push(condition("http-failing", &setup.node, &format!("{error:#}")))
                }
            }
            handle.send(Input::Conditions { source: "http".into(), conditions });
        }
    }
}

async fn converse(stream: TcpStream, access: Arc<Access>, handle: Handle) {
    let tls = access.tls.clone();
    let router = Router::new()
        .route("/metrics", get(serve_metrics))
        .route("/healthz", get(serve_health))
        .route("/report", get(serve_report))
        .route("/ask", post(serve_request))
        .layer(DefaultBodyLimit::max(MAX_REQUEST))
        .with_state((access, handle));
    match tls {
        None => speak_http(stream, router).await,
        Some(tls) => {
            if let Ok(stream) = tls.accept(stream).await {
                speak_http(stream, router).await;
            }
        }
    }
}

async fn speak_http(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let mut server = hyper::server::conn::http1::Builder::new();
    server.keep_alive(false).max_buf_size(64 << 10);
    let _ = server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await;
}

type Served = State<(Arc<Access>, Handle)>;

async fn serve_metrics(State((_, handle)): Served) -> Response {
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::of(&handle.report())).into_response()
}

async fn serve_health(State((_, handle)): Served) -> (StatusCode, String) {
    match handle.vitals().problems.as_slice() {
        [] => (StatusCode::OK, "ok\n".into()),
        problems => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    }
}

async fn serve_report(State((access, handle)): Served, headers: HeaderMap) -> Response {
    match access.right_of(&headers) {
        Ok(_) => private(handle.report()),
        Err(refusal) => refuse(refusal),
    }
}

async fn serve_request(
    State((access, handle)): Served,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    match (access.right_of(&headers), serde_json::from_slice::<Request>(&body)) {
        (Err(refusal), _) => refuse(refusal),
        (Ok(_), Err(error)) => {
            (StatusCode::BAD_REQUEST, format!("the agent does not understand this: {error}\n"))
                .into_response()
        }
        (Ok(Right::Read), Ok(request)) if request.writes() => {
            refuse((StatusCode::FORBIDDEN, "this needs the write token\n"))
        }
        (Ok(_), Ok(request)) => private(handle.answer(request).await),
    }
}

fn refuse((status, reason): Refusal) -> Response {
    (status, [(header::WWW_AUTHENTICATE, "Bearer")], reason).into_response()
}

/// Log text is neither cached nor taken for a page.
fn private(document: impl serde::Serialize) -> Response {
    let headers =
        [(header::CACHE_CONTROL, "no-store"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, Json(document)).into_response()
}
