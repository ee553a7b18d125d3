//! `replay-prefix SOCKET <RECORDING`: says to an agent what a released prefix once said, runs the
//! command that it ran, and prints the replies that it waited for. `tests/fixtures` describes the recording.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use firstfault_tests::PATIENCE;
use firstfault_tests::standalone::now_us;
use serde_json::{Value, json};

/// The release passed its tag to the launcher under these names.
const TAG_VARIABLES: [&str; 3] = ["FIRSTFAULT_LAUNCH", "OMPI_FIRSTFAULT_LAUNCH", "SLURM_FIRSTFAULT_LAUNCH"];

fn main() {
    let [_, socket] = &std::env::args().collect::<Vec<_>>()[..] else {
        panic!("usage: replay-prefix SOCKET <RECORDING")
    };
    for line in std::io::stdin().lines() {
        converse(socket, serde_json::from_str(&line.expect("a line")).expect("a list of messages"));
    }
}

fn converse(socket: &str, messages: Vec<Value>) {
    let started_us = now_us();
    let mut command = start_command(&messages);
    let mut stream = UnixStream::connect(socket).expect("an agent");
    stream.set_read_timeout(Some(PATIENCE / 2)).expect("a time limit");
    for mut message in messages {
        if let Some(kind) = message["reply"].as_str() {
            println!("{}", await_reply(&mut stream, kind));
            continue;
        }
        let request = &mut message["request"];
        if let Some(progress) = request.get_mut("progress") {
            let then_us = progress["started_us"].as_i64().expect("a time");
            shift_times(progress, started_us - then_us);
            if let Some(mut command) = command.take_if(|_| !progress["launch"]["ended_us"].is_null()) {
                command.wait().expect("the command's end");
                progress["launch"]["ended_us"] = json!(now_us());
            }
        }
        let text = request.to_string();
        stream
            .write_all(&[&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat())
            .expect("an open socket");
    }
}

fn start_command(messages: &[Value]) -> Option<Child> {
    let find = |pointer| messages.iter().find_map(|message| message.pointer(pointer));
    let tag = find("/request/hello/tag")?.as_str()?;
    let mut words = find("/request/progress/launch/command")?.as_array()?.iter().filter_map(Value::as_str);
    let mut command = Command::new(words.next()?);
    Some(command.args(words).envs(TAG_VARIABLES.map(|name| (name, tag))).spawn().expect("the command"))
}

fn shift_times(json: &mut Value, by_us: i64) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| shift_times(item, by_us)),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| match value.as_i64() {
            Some(time_us) if name.ends_with("_us") => *value = json!(time_us + by_us),
            _ => shift_times(value, by_us),
        }),
        _ => {}
    }
}

/// The release passes over replies that it does not know.
fn await_reply(stream: &mut UnixStream, kind: &str) -> Value {
    loop {
        let mut length = [0; 4];
        stream.read_exact(&mut length).unwrap_or_else(|error| panic!("no reply {kind}: {error}"));
        let body = stream.take(u32::from_be_bytes(length).into());
        let reply: Value = serde_json::from_reader(body).expect("JSON");
        if reply == kind || reply.get(kind).is_some() {
            return reply;
        }
        eprintln!("passed over {reply}");
    }
}
