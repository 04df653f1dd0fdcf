//! What a process cost, from `/proc`.

use std::fs;
use std::io::Read;
use std::process::{Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// Linux reports CPU time in hundredths of a second.
pub const TICK: f64 = 0.01;
const SAMPLE: Duration = Duration::from_millis(10);

/// One Terraform command. Times are in seconds.
pub struct Usage {
    pub wall: f64,
    pub core_cpu: f64,
    /// Of every provider process that it started.
    pub provider_cpu: f64,
    /// The largest peak among them.
    pub provider_mib: f64,
    /// The command's own.
    pub own_mib: f64,
}

pub struct Ended {
    pub usage: Usage,
    pub status: ExitStatus,
    pub output: String,
}

impl Ended {
    pub fn ok(self) -> Result<Usage> {
        let tail = &self.output[self.output.floor_char_boundary(self.output.len().saturating_sub(3000))..];
        ensure!(self.status.success(), "a command ended with {}:\n{tail}", self.status);
        Ok(self.usage)
    }
}

/// Runs a command, which must succeed.
pub fn measure(command: &mut Command) -> Result<Usage> {
    observe(command)?.ok()
}

pub fn observe(command: &mut Command) -> Result<Ended> {
    let (mut pipe, writer) = std::io::pipe()?;
    let start = Instant::now();
    let spawned = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn();
    let mut child = spawned.with_context(|| format!("cannot start {:?}", command.get_program()))?;
    // The command holds the pipe open until it is given others.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let reader = thread::spawn(move || {
        let mut output = String::new();
        pipe.read_to_string(&mut output).map(|_| (output, start.elapsed()))
    });
    let (mut provider_mib, mut own_mib) = (0.0, 0.0);
    // Until it is reaped, an ended process still shows its own and its children's times.
    while !Stat::of(child.id())?.ended {
        provider_mib = providers(child.id()).flat_map(peak_mib).fold(provider_mib, f64::max);
        own_mib = peak_mib(child.id()).unwrap_or(own_mib);
        thread::sleep(SAMPLE);
    }
    let stat = Stat::of(child.id())?;
    let (output, wall) = reader.join().ok().context("the output was lost")??;
    let (wall, core_cpu, provider_cpu) = (wall.as_secs_f64(), stat.cpu, stat.children_cpu);
    Ok(Ended { usage: Usage { wall, core_cpu, provider_cpu, provider_mib, own_mib }, status: child.wait()?, output })
}

/// The children that have become providers: until its `exec`, a child shows its parent's memory.
fn providers(pid: u32) -> impl Iterator<Item = u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
    let children = lists.flat_map(|list| list.split_whitespace().flat_map(str::parse).collect::<Vec<u32>>());
    children.filter(|child| {
        fs::read_to_string(format!("/proc/{child}/comm")).is_ok_and(|name| name.starts_with("terraform-"))
    })
}

pub fn peak_mib(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(kib.context("the process has ended")?.trim().parse::<f64>()? / 1024.0)
}

/// User and system time together, in seconds.
pub struct Stat {
    ended: bool,
    pub cpu: f64,
    children_cpu: f64,
}

impl Stat {
    pub fn of(pid: u32) -> Result<Stat> {
        let text = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        // proc(5) numbers the fields from 1, and the third follows the name.
        let fields: Vec<_> = text.rsplit(") ").next().unwrap_or_default().split(' ').collect();
        let seconds = |field: usize| anyhow::Ok(fields[field - 3].parse::<f64>()? * TICK);
        Ok(Stat {
            ended: fields[0] == "Z",
            cpu: seconds(14)? + seconds(15)?,
            children_cpu: seconds(16)? + seconds(17)?,
        })
    }
}
