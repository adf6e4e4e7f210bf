//! A loopback link to a server, which counts round trips, and can break or fall silent.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// What happens to the link when the client begins a round trip.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    /// Counted from 1, and from when the fault is set.
    pub round_trip: usize,
    /// Whether the server still gets that request. Its answer is lost either way.
    pub is_delivered: bool,
    /// Whether both ends are left waiting until [`Relay::cut`], as when a cable is pulled.
    pub is_silent: bool,
}

#[derive(Default)]
struct State {
    round_trips: usize,
    is_down: bool,
    fault: Option<Fault>,
    sockets: Vec<TcpStream>,
}

/// Of one connection.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Answered,
    Asking,
    Broken { is_silent: bool },
}

pub struct Relay {
    port: u16,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = relay.state.clone();
        std::thread::spawn(move || {
            let clients = listener.incoming().flatten();
            for client in clients.filter(|_| !state.lock().unwrap().is_down) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let phase = Arc::new(Mutex::new(Phase::Answered));
                for (from, to, is_request) in [(&client, &server, true), (&server, &client, false)]
                {
                    from.set_nodelay(true).unwrap();
                    state.lock().unwrap().sockets.push(from.try_clone().unwrap());
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let (state, phase) = (state.clone(), phase.clone());
                    std::thread::spawn(move || carry(from, to, is_request, &phase, &state));
                }
            }
        });
        relay
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// While it is down, new connections are closed at once.
    pub fn set_down(&self, is_down: bool) {
        self.state.lock().unwrap().is_down = is_down;
    }

    /// The round trips since the last call.
    pub fn take_round_trips(&self) -> usize {
        std::mem::take(&mut self.state.lock().unwrap().round_trips)
    }

    pub fn set_fault(&self, fault: Fault) {
        let mut state = self.state.lock().unwrap();
        (state.round_trips, state.fault) = (0, Some(fault));
    }

    pub fn is_fault_due(&self) -> bool {
        self.state.lock().unwrap().fault.is_some()
    }

    /// Closes every connection, and drops a fault that is still due. New connections work.
    pub fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        state.fault = None;
        state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
    }
}

fn carry(
    mut from: TcpStream,
    mut to: TcpStream,
    is_request: bool,
    phase: &Mutex<Phase>,
    state: &Mutex<State>,
) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let mut phase = phase.lock().unwrap();
        let mut is_delivered = true;
        match *phase {
            Phase::Broken { .. } => is_delivered = false,
            _ if !is_request => *phase = Phase::Answered,
            Phase::Asking => {}
            Phase::Answered => {
                *phase = Phase::Asking;
                let mut state = state.lock().unwrap();
                state.round_trips += 1;
                let now = state.round_trips;
                if let Some(fault) = state.fault.take_if(|fault| fault.round_trip == now) {
                    is_delivered = fault.is_delivered;
                    *phase = Phase::Broken { is_silent: fault.is_silent };
                }
            }
        }
        let is_cut = *phase == Phase::Broken { is_silent: false };
        drop(phase);
        if (is_delivered && to.write_all(&buffer[..length]).is_err()) || is_cut {
            break;
        }
    }
    if *phase.lock().unwrap() != (Phase::Broken { is_silent: true }) {
        let _ = to.shutdown(Shutdown::Write);
        let _ = from.shutdown(Shutdown::Both);
    }
}
