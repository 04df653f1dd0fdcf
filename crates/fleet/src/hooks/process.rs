//! One run of a hook: a process group of its own, a time limit, and only the end of its output.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use vmss_arm::Secrets;
use vmss_rollout::name_duration;

use crate::quoting::last_lines;

const POLL: Duration = Duration::from_millis(10);
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// A program that the hook has left running in the background can hold its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(200);
const KEPT_BYTES: usize = 64 << 10;

pub struct Failure {
    /// Completes "It …".
    pub how: String,
    pub output: Output,
}

/// The end of stdout and stderr together.
#[derive(Clone, Default)]
pub struct Output(Arc<Mutex<VecDeque<u8>>>);

pub fn run(mut command: Command, timeout: Duration, is_stopped: impl Fn() -> bool) -> Result<(), Failure> {
    if is_stopped() {
        return Err(Failure::unstarted("the apply is ending"));
    }
    let (program, output) = (command.get_program().to_owned(), Output::default());
    let unstarted = |error: io::Error| Failure::unstarted(format!("{program:?}: {error}"));
    let (reader, writer) = io::pipe().map_err(unstarted)?;
    command.stdin(Stdio::null()).stdout(writer.try_clone().map_err(unstarted)?).stderr(writer);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut child = command.spawn().map_err(unstarted)?;
    // It holds our ends of the pipe, which would never close.
    drop(command);
    let (closed, started) = (output.collect(reader), Instant::now());
    let how = loop {
        match child.try_wait() {
            Ok(Some(status)) if status.success() => return Ok(()),
            Ok(Some(status)) => {
                break status.code().map_or(format!("ended with {status}"), |code| format!("exited with {code}"));
            }
            Ok(None) if started.elapsed() < timeout && !is_stopped() => std::thread::sleep(POLL),
            Ok(None) | Err(_) => {
                end(&mut child);
                break format!("was still running after hook_timeout, {}, and was ended", name_duration(timeout));
            }
        }
    };
    let _ = closed.recv_timeout(LAST_OUTPUT);
    Err(Failure { how, output })
}

#[cfg(unix)]
fn end(child: &mut Child) {
    use rustix::process::{Pid, Signal, kill_process_group};
    let (group, asked) = (Pid::from_child(child), Instant::now());
    let _ = kill_process_group(group, Signal::TERM);
    while asked.elapsed() < GRACE && matches!(child.try_wait(), Ok(None)) {
        std::thread::sleep(POLL);
    }
    let _ = kill_process_group(group, Signal::KILL);
    let _ = child.wait();
}

#[cfg(not(unix))]
fn end(child: &mut Child) {
    let mut tree = Command::new("taskkill");
    let _ = tree.args(["/T", "/F", "/PID", &child.id().to_string()]).stdout(Stdio::null()).status();
    let _ = (child.kill(), child.wait(), GRACE);
}

impl Failure {
    pub fn unstarted(why: impl Display) -> Failure {
        Failure { how: format!("could not be started ({why})"), output: Output::default() }
    }
}

impl Output {
    pub fn last_lines(&self, secrets: &Secrets) -> String {
        let mut bytes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last_lines(&String::from_utf8_lossy(bytes.make_contiguous()), secrets)
    }

    /// Reads in a thread of its own, whose end the receiver notices.
    fn collect(&self, mut reader: io::PipeReader) -> Receiver<()> {
        let ((alive, closed), kept) = (mpsc::channel(), self.0.clone());
        std::thread::spawn(move || {
            let (_alive, mut chunk) = (alive, [0; 8192]);
            while let Ok(length @ 1..) = reader.read(&mut chunk) {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&chunk[..length]);
                let excess = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..excess);
            }
        });
        closed
    }
}
