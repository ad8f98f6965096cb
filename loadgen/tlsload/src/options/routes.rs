//! From targets and source addresses to routes. Nothing here opens a connection.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs, UdpSocket};

use crate::transport::Route;

/// Every pair of a target and a source, with the targets changing fastest.
pub fn resolve(
    targets: &[(String, u16)],
    sources: &[IpAddr],
    allow_remote: bool,
) -> Result<Vec<Route>, String> {
    let mut addresses = Vec::new();
    for (host, port) in targets {
        let address = look_up(host, *port, sources)?;
        if !allow_remote && is_remote(address) {
            return Err(format!(
                "--target {address} is not on loopback. If that server is yours to load, add --allow-remote"
            ));
        }
        addresses.push(address);
    }
    if sources.is_empty() {
        let route = |(server, target)| Route { target, server, source: None };
        return Ok(addresses.into_iter().enumerate().map(route).collect());
    }

    let mut routes = Vec::new();
    for &source in sources {
        UdpSocket::bind((source, 0)).map_err(|error| {
            format!("--source-addresses {source}: {error}; give addresses of this host")
        })?;
        for (server, &target) in addresses.iter().enumerate() {
            if target.is_ipv4() != source.is_ipv4() {
                return Err(format!(
                    "--source-addresses {source} cannot reach {target}: use one IP version"
                ));
            }
            routes.push(Route { target, server, source: Some(source) });
        }
    }
    Ok(routes)
}

pub fn is_remote(address: SocketAddr) -> bool {
    !address.ip().to_canonical().is_loopback()
}

/// One address of a name: of the sources' IP version, or else IPv4 where there is a choice.
fn look_up(host: &str, port: u16, sources: &[IpAddr]) -> Result<SocketAddr, String> {
    let ipv4 = sources.first().is_none_or(IpAddr::is_ipv4);
    let found = (host, port).to_socket_addrs().ok();
    let best = found.and_then(|found| found.min_by_key(|address| address.is_ipv4() != ipv4));
    best.ok_or_else(|| {
        format!("--target {host:?} does not resolve: check the name, or give an address")
    })
}
