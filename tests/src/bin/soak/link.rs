//! A node's way to the collector: a relay on loopback that can be cut.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

pub struct Link {
    pub port: u16,
    cut: Arc<AtomicBool>,
}

impl Link {
    pub fn to(collector_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let link = Self { port: listener.local_addr().expect("its address").port(), cut: Arc::default() };
        let cut = link.cut.clone();
        thread::spawn(move || {
            for node in listener.incoming().flatten() {
                let Ok(collector) = TcpStream::connect((Ipv4Addr::LOCALHOST, collector_port)) else {
                    continue;
                };
                let (node, collector) = (Arc::new(node), Arc::new(collector));
                for (from, to) in [(node.clone(), collector.clone()), (collector, node)] {
                    let cut = cut.clone();
                    thread::spawn(move || relay(&from, &to, &cut));
                }
            }
        });
        link
    }

    pub fn set_cut(&self, cut: bool) {
        self.cut.store(cut, Ordering::Relaxed);
    }
}

/// What is sent over a cut link is lost, be it a request or its answer. Both ends hear nothing until the
/// link is back, and then find the connection closed.
fn relay(mut from: &TcpStream, mut to: &TcpStream, cut: &AtomicBool) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if cut.load(Ordering::Relaxed) || to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    while cut.load(Ordering::Relaxed) {
        thread::sleep(Duration::from_millis(50));
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
