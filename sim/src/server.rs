//! The simulator on a TCP port.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;

use crate::error::misuse;
use crate::sim::Sim;
use crate::wire;

/// Serves HTTP/1.1 until dropped: the AWS APIs, `POST /_sim/control` and `GET /_sim/calls`.
pub async fn serve(sim: Sim, listener: TcpListener) {
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                eprintln!("ecs-sim: cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let sim = sim.clone();
        let service = service_fn(move |request| answer(sim.clone(), request));
        // A connection's error is the client's to report.
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(sim: Sim, request: Request<Incoming>) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let response = match (head.method.as_str(), head.uri.path()) {
        ("POST", "/_sim/control") => wire::json_reply(wire::parse_json(&body).and_then(|command| sim.control(command))),
        ("GET", "/_sim/calls") => wire::json_reply(Ok(json!(sim.calls()))),
        (_, path) if path.starts_with("/_sim/") => {
            wire::json_reply(Err(misuse("use POST /_sim/control or GET /_sim/calls")))
        }
        _ => sim.handle(Request::from_parts(head, body)),
    };
    Ok(response.map(Full::new))
}
