//! The `[http]` listener. `/metrics` and `/healthz` hold no log text and are open; the rest needs
//! a token.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use regionwatch_engine::protocol::Request;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

use super::{ACCEPT_PAUSE, Agent, Connections, MAX_REQUEST, metrics};
use crate::condition::condition;
use crate::config::Access;
use crate::sink::{Input, Sink};

const REBIND: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Right {
    Read,
    Write,
}

type Refusal = (StatusCode, &'static str);

fn right_of(access: &Access, headers: &HeaderMap) -> Result<Right, Refusal> {
    if access.read_token.is_none() && access.write_token.is_none() {
        return Err((StatusCode::FORBIDDEN, "this agent has no http.read_token_file\n"));
    }
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let shown = value
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let (_, shown) = shown.ok_or((StatusCode::UNAUTHORIZED, "a token is needed\n"))?;
    let is = |token: &Option<String>| {
        token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(shown.trim().as_bytes()).into())
    };
    match () {
        () if is(&access.write_token) => Ok(Right::Write),
        () if is(&access.read_token) => Ok(Right::Read),
        () => Err((StatusCode::UNAUTHORIZED, "the token is wrong\n")),
    }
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
pub async fn serve(mut listener: Option<TcpListener>, agent: impl Agent, sink: Sink) {
    let mut setups = sink.setups();
    let mut setup = setups.borrow_and_update().clone();
    let mut connections = Connections::default();
    loop {
        let address = setup.config.http.listen;
        tokio::select! {
            Some(accepted) = async { Some(listener.as_ref()?.accept().await) } => {
                match (accepted, setup.http.clone()) {
                    (Ok((stream, _)), Some(access)) => connections.add(serve_connection(stream, access, agent.clone())),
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
            sink.send(Input::Conditions { source: "http".into(), conditions });
        }
    }
}

async fn serve_connection<A: Agent>(stream: TcpStream, access: Arc<Access>, agent: A) {
    let tls = access.tls.clone();
    let router = Router::new()
        .route("/metrics", get(serve_metrics::<A>))
        .route("/healthz", get(serve_health::<A>))
        .route("/report", get(serve_report::<A>))
        .route("/ask", post(serve_request::<A>))
        .layer(DefaultBodyLimit::max(MAX_REQUEST))
        .with_state((access, agent));
    match tls {
        None => serve_http(stream, router).await,
        Some(tls) => {
            if let Ok(stream) = tls.accept(stream).await {
                serve_http(stream, router).await;
            }
        }
    }
}

async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let mut server = hyper::server::conn::http1::Builder::new();
    server.keep_alive(false).max_buf_size(64 << 10);
    let _ = server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await;
}

type Served<A> = State<(Arc<Access>, A)>;

async fn serve_metrics<A: Agent>(State((_, agent)): Served<A>) -> Response {
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::of(&agent.report())).into_response()
}

async fn serve_health<A: Agent>(State((_, agent)): Served<A>) -> (StatusCode, String) {
    match agent.status().problems.as_slice() {
        [] => (StatusCode::OK, "ok\n".into()),
        problems => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    }
}

async fn serve_report<A: Agent>(State((access, agent)): Served<A>, headers: HeaderMap) -> Response {
    match right_of(&access, &headers) {
        Ok(_) => private(agent.report()),
        Err(refusal) => refuse(refusal),
    }
}

async fn serve_request<A: Agent>(
    State((access, agent)): Served<A>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    match (right_of(&access, &headers), serde_json::from_slice::<Request>(&body)) {
        (Err(refusal), _) => refuse(refusal),
        (Ok(_), Err(error)) => {
            (StatusCode::BAD_REQUEST, format!("the agent does not understand this: {error}\n"))
                .into_response()
        }
        (Ok(Right::Read), Ok(request)) if request.writes() => {
            refuse((StatusCode::FORBIDDEN, "this needs the write token\n"))
        }
        (Ok(_), Ok(request)) => private(agent.answer(request).await),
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
