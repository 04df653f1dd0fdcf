//! Outlives a child process, so that the emulator is still there while an interrupted Terraform saves its state.

pub use system::{Stop, supervise};

#[cfg(unix)]
mod system {
    use std::io;
    use std::os::unix::process::ExitStatusExt;
    use std::process::Stdio;
    use std::time::Duration;

    use rustix::process::{Pid, Signal, kill_process};
    use tokio::process::{Child, Command};
    use tokio::signal::unix::{self, SignalKind};

    /// Requests to stop. From its creation on, they no longer end this process.
    pub struct Stop([unix::Signal; 3]);

    impl Stop {
        pub fn listen() -> io::Result<Stop> {
            Ok(Stop([
                unix::signal(SignalKind::interrupt())?,
                unix::signal(SignalKind::terminate())?,
                unix::signal(SignalKind::hangup())?,
            ]))
        }

        pub async fn requested(&mut self) -> Signal {
            let [interrupt, terminate, hangup] = &mut self.0;
            tokio::select! {
                _ = interrupt.recv() => Signal::INT,
                _ = terminate.recv() => Signal::TERM,
                _ = hangup.recv() => Signal::HUP,
            }
        }
    }

    /// Runs a command to its end and returns its exit code as a shell would. It gets each signal once.
    ///
    /// Ctrl-C reaches our whole process group, and passing it on would be Terraform's second interrupt, at
    /// which it abandons its state. `kill PID` reaches only us. An idle witness in the group tells which it was.
    pub async fn supervise(mut command: Command) -> io::Result<u8> {
        let mut stop = Stop::listen()?;
        let mut witness = start_witness();
        let mut child = command.spawn()?;
        // It may hold the writing ends of the child's pipes.
        drop(command);
        loop {
            let signal = tokio::select! {
                status = child.wait() => {
                    let status = status?;
                    let code = status.code().or(status.signal().map(|signal| 128 + signal));
                    return Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX));
                }
                signal = stop.requested() => signal,
            };
            let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            if !was_signalled(witness).await
                && let Some(pid) = pid
            {
                // It may have ended just now, which the next turn will find.
                let _ = kill_process(pid, signal);
            }
            witness = start_witness();
        }
    }

    fn start_witness() -> Option<Child> {
        let mut cat = Command::new("/bin/cat");
        cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
    }

    /// Waiting closes the witness's input, so it ends either way, and its status says why.
    async fn was_signalled(witness: Option<Child>) -> bool {
        let Some(mut witness) = witness else {
            return false;
        };
        // `timeout` signals us first and the group a moment later.
        tokio::time::sleep(Duration::from_millis(50)).await;
        witness.wait().await.is_ok_and(|status| status.signal().is_some())
    }
}

#[cfg(windows)]
mod system {
    use std::io;

    use tokio::process::Command;
    use tokio::signal::windows::{CtrlC, ctrl_c};

    /// Requests to stop. From its creation on, they no longer end this process.
    pub struct Stop(CtrlC);

    impl Stop {
        pub fn listen() -> io::Result<Stop> {
            ctrl_c().map(Stop)
        }

        pub async fn requested(&mut self) {
            self.0.recv().await;
        }
    }

    /// Runs a command to its end and returns its exit code. The console gives it Ctrl-C itself.
    pub async fn supervise(mut command: Command) -> io::Result<u8> {
        let _stop = Stop::listen()?;
        let code = command.status().await?.code();
        Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX))
    }
}
