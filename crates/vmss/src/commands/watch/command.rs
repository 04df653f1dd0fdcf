//! `vmss watch -- CMD`: runs the command, and shows the events that providers append to a file meanwhile.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use console::Term;
use vmss_fleet::{PROGRESS_FILE, Report};

use super::bars::{Bars, Stream, label};
use crate::{child, output};

const POLL: Duration = Duration::from_millis(50);

enum Display {
    /// The command's own output goes to stderr, so that stdout is nothing but events.
    Json,
    Lines,
    /// The command's output passes through us, to stay above the bars.
    Live(Bars, Receiver<(Stream, Vec<u8>)>),
}

pub async fn run(words: &[OsString], json: bool) -> u8 {
    follow(words, json).await.unwrap_or_else(|error| {
        output::error(format_args!("cannot follow the command's rollouts: {error}"));
        child::OWN_FAILURE
    })
}

async fn follow(words: &[OsString], json: bool) -> io::Result<u8> {
    let file = tempfile::Builder::new().prefix("vmss-progress-").tempfile()?;
    let mut events = Events { file: BufReader::new(file.reopen()?), line: Vec::new() };
    let is_live = !json && io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let (sender, receiver) = mpsc::channel();
    let stdout = is_live.then(|| relay(Stream::Out, sender.clone())).transpose()?;
    let stderr = (is_live && io::stderr().is_terminal()).then(|| relay(Stream::Error, sender)).transpose()?;
    let mut display = match () {
        _ if json => Display::Json,
        _ if is_live => Display::Live(Bars::new(Term::stdout()), receiver),
        _ => Display::Lines,
    };
    let mut command = std::pin::pin!(child::run(words, |command| {
        command.env(PROGRESS_FILE, file.path());
        if json {
            command.stdout(io::stderr());
        }
        stdout.map(|pipe| command.stdout(pipe));
        stderr.map(|pipe| command.stderr(pipe));
    }));
    loop {
        let ended = tokio::time::timeout(POLL, &mut command).await;
        display.show(events.take(), ended.is_ok());
        if let Ok(code) = ended {
            return Ok(code);
        }
    }
}

/// A pipe for the command to write to.
fn relay(stream: Stream, sender: Sender<(Stream, Vec<u8>)>) -> io::Result<io::PipeWriter> {
    let (mut reader, writer) = io::pipe()?;
    std::thread::spawn(move || {
        let mut chunk = [0; 8192];
        while let Ok(length @ 1..) = reader.read(&mut chunk) {
            let _ = sender.send((stream, chunk[..length].to_vec()));
        }
    });
    Ok(writer)
}

struct Events {
    file: BufReader<File>,
    /// As much of the next line as has been written.
    line: Vec<u8>,
}

impl Events {
    fn take(&mut self) -> Vec<Report> {
        let mut reports = Vec::new();
        while self.file.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            // A provider of a later version may write events that we do not know.
            reports.extend(serde_json::from_slice::<Report>(&std::mem::take(&mut self.line)).ok());
        }
        reports
    }
}

impl Display {
    fn show(&mut self, reports: Vec<Report>, is_last: bool) {
        match self {
            Self::Json => reports.iter().for_each(|report| output::result(serde_json::json!(report))),
            Self::Lines => {
                for Report { time, id, message, .. } in reports {
                    output::result(format_args!("{time} vmss: {}: {message}", label(&id)));
                }
            }
            Self::Live(bars, output) => {
                reports.into_iter().for_each(|report| bars.note(report));
                // The relays may still hold the end of the output. Something that the command left running may never
                // close them.
                let patience = if is_last { 4 * POLL } else { Duration::ZERO };
                while let Ok((stream, bytes)) = output.recv_timeout(patience) {
                    bars.pass(stream, &bytes);
                }
                bars.draw();
            }
        }
    }
}
