//! Stand-ins for HBase's web ports, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use serde_json::{Value, json};

/// Answers each request with `reply`, which is given the path, until the tests end.
pub fn serve(reply: impl Fn(&str, &mut TcpStream) + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, reply) = (listener.local_addr().unwrap().port(), Arc::new(reply));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let reply = reply.clone();
            std::thread::spawn(move || {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                if let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) {
                    reply(path, &mut stream);
                }
            });
        }
    });
    port
}

pub fn send(stream: &mut TcpStream, body: &str) {
    let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}", body.len());
    let _ = write!(stream, "{head}\r\n\r\n{body}");
}

/// Sends the beans of `page` that the path asks for.
pub fn send_beans(stream: &mut TcpStream, path: &str, page: &Value) {
    let wanted = path.split_once("qry=").map(|(_, name)| name);
    let beans = page["beans"].as_array().unwrap().iter();
    let beans: Vec<_> =
        beans.filter(|bean| wanted.is_none_or(|name| bean["name"] == name)).collect();
    send(stream, &json!({ "beans": beans }).to_string());
}

/// The name of the region server whose web port this is.
pub fn server_name(web_port: u16) -> String {
    format!("127.0.0.1,{},1700000000000", web_port - 10)
}

pub fn own_name(stream: &TcpStream) -> String {
    server_name(stream.local_addr().unwrap().port())
}

/// The page of a master whose region servers have these web ports.
pub fn master_page(active: bool, web_ports: &[u16]) -> Value {
    let live: Vec<String> = web_ports.iter().copied().map(server_name).collect();
    json!({"beans": [{
        "name": "Hadoop:service=HBase,name=Master,sub=Server",
        "tag.isActiveMaster": active.to_string(),
        "tag.liveRegionServers": live.join(";"),
    }]})
}

/// Starts such a master, and returns its address.
pub fn master(active: bool, web_ports: &[u16]) -> String {
    let page = master_page(active, web_ports);
    format!("http://127.0.0.1:{}", serve(move |path, stream| send_beans(stream, path, &page)))
}

/// The page of a server that has served nothing, with `queued` calls behind busy handlers.
pub fn server_page(name: &str, regions: u32, queued: u64) -> Value {
    let port: u32 = name.split(',').nth(1).unwrap().parse().unwrap();
    let mut figures = json!({"name": "Hadoop:service=HBase,name=RegionServer,sub=Regions"});
    for region in 0..regions {
        let id = format!("{port:016x}{region:016x}");
        figures[format!("Namespace_default_table_orders_region_{id}_metric_storeCount")] = json!(1);
    }
    json!({"beans": [
        {"name": "Hadoop:service=HBase,name=RegionServer,sub=Server", "tag.serverName": name},
        {"name": "Hadoop:service=HBase,name=RegionServer,sub=IPC",
         "numActiveHandler": queued.min(1) * 30, "numCallsInGeneralQueue": queued},
        figures,
    ]})
}

/// Starts an idle region server, and returns its web port.
pub fn region_server(regions: u32) -> u16 {
    serve(move |path, stream| send_beans(stream, path, &server_page(&own_name(stream), regions, 0)))
}
