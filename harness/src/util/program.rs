//! Runs another program to its end.

use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::files::shell_word;

const QUOTED_LINES: usize = 15;
/// How long output is read after a program exits. A daemon that it left behind can hold the pipe open for ever.
const DRAIN_WITHIN: Duration = Duration::from_secs(1);
const LONGEST_LINE: usize = 1 << 20;

/// An observer of the programs that [`follow`] runs.
pub(crate) trait Listener: Send + Sync {
    /// `program` is about to run as the command line `typed`.
    fn started(&self, program: &str, typed: &str);
    /// The program has printed these lines, on stdout or stderr.
    fn printed(&self, lines: &[String]);
    /// The program has exited by itself.
    fn ended(&self, status: ExitStatus);
}

tokio::task_local! {
    static LISTENER: Arc<dyn Listener>;
}

/// Does `work`, and tells `listener` of each program that it runs with [`follow`].
pub(crate) async fn with_listener<T>(listener: Arc<dyn Listener>, work: impl Future<Output = T>) -> T {
    LISTENER.scope(listener, work).await
}

/// Runs a command and returns its stdout. The error quotes its last lines. Dropping the future kills the command.
pub(crate) async fn output(command: &mut Command) -> Result<String, String> {
    let typed = command_line(command);
    let (child, group) = spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()), &typed)?;
    let ended = child.wait_with_output().await.map_err(|cause| format!("cannot wait for `{typed}`: {cause}"))?;
    group.release();
    if ended.status.success() {
        return Ok(String::from_utf8_lossy(&ended.stdout).into_owned());
    }
    Err(failure(&typed, ended.status, &lines_of(&[ended.stdout, ended.stderr].concat())))
}

/// Runs a program that takes long, and hands each line to the listener as it is printed.
///
/// The error quotes the program's last lines. Dropping the future kills the program.
pub(crate) async fn follow(command: &mut Command) -> Result<(), String> {
    let typed = command_line(command);
    let broken = |cause: std::io::Error| format!("cannot read the output of `{typed}`: {cause}");
    let mut printed =
        Printed { listener: LISTENER.try_with(Arc::clone).ok(), unfinished: Vec::new(), last: Vec::new() };
    if let Some(listener) = &printed.listener {
        let program = std::path::Path::new(command.as_std().get_program()).file_name().unwrap_or_default();
        listener.started(&program.to_string_lossy(), &typed);
    }
    // One pipe for both streams keeps their order.
    let (reader, writer) = std::io::pipe().map_err(broken)?;
    let mut reader = pipe::Receiver::from_owned_fd(reader.into()).map_err(broken)?;
    let (mut child, group) = spawn(command.stdout(writer.try_clone().map_err(broken)?).stderr(writer), &typed)?;
    // The command would otherwise keep the pipe open.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let status = {
        let mut read = std::pin::pin!(async {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = reader.read(&mut buffer).await {
                printed.take(&buffer[..count]);
            }
        });
        tokio::select! {
            () = &mut read => child.wait().await,
            status = child.wait() => {
                let _ = tokio::time::timeout(DRAIN_WITHIN, read).await;
                status
            }
        }
    };
    let status = status.map_err(broken)?;
    group.release();
    printed.pass_on(printed.unfinished.len());
    printed.listener.iter().for_each(|listener| listener.ended(status));
    if status.success() { Ok(()) } else { Err(failure(&typed, status, &printed.last)) }
}

/// The output of a program that is being followed.
struct Printed {
    listener: Option<Arc<dyn Listener>>,
    /// The line being read. A line is passed on only once it is whole, since half of a secret cannot be masked.
    unfinished: Vec<u8>,
    last: Vec<String>,
}

impl Printed {
    fn take(&mut self, bytes: &[u8]) {
        self.unfinished.extend(bytes);
        match self.unfinished.iter().rposition(|byte| b"\r\n".contains(byte)) {
            Some(end) => self.pass_on(end + 1),
            None if self.unfinished.len() > LONGEST_LINE => self.pass_on(self.unfinished.len()),
            None => {}
        }
    }

    fn pass_on(&mut self, length: usize) {
        let lines = lines_of(self.unfinished.drain(..length).as_slice());
        self.listener.iter().filter(|_| !lines.is_empty()).for_each(|listener| listener.printed(&lines));
        self.last.extend(lines);
        self.last.drain(..self.last.len().saturating_sub(QUOTED_LINES));
    }
}

impl Drop for Printed {
    fn drop(&mut self) {
        self.pass_on(self.unfinished.len());
    }
}

/// A program's process group. Dropping it kills the program and the processes that the program has started.
pub(crate) struct Group(Option<Pid>);

impl Group {
    /// The group that `child` leads.
    pub(crate) fn of(child: &Child) -> Self {
        Self(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)))
    }

    /// Leaves the group alone from now on.
    pub(crate) fn release(mut self) {
        self.0 = None;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            // Ignore an error, since the group may have just exited.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

fn spawn(command: &mut Command, typed: &str) -> Result<(Child, Group), String> {
    tracing::debug!("running {typed}");
    // The program gets its own process group, so that Ctrl-C does not cut a clean-up short.
    let child = command.stdin(Stdio::null()).process_group(0).kill_on_drop(true).spawn();
    let child = child.map_err(|cause| format!("cannot run `{typed}`: {cause}; install it, or put it on the PATH"))?;
    let group = Group::of(&child);
    Ok((child, group))
}

fn command_line(command: &Command) -> String {
    let (program, arguments) = (command.as_std().get_program(), command.as_std().get_args());
    std::iter::once(program).chain(arguments).map(shell_word).collect::<Vec<_>>().join(" ")
}

/// The lines that are not blank, without colours. A progress meter ends each of its lines with a carriage return.
fn lines_of(bytes: &[u8]) -> Vec<String> {
    let plain = |line| String::from_utf8_lossy(&strip_ansi_escapes::strip(line)).into_owned();
    bytes.split(|byte| b"\r\n".contains(byte)).map(plain).filter(|line| !line.trim().is_empty()).collect()
}

fn failure(typed: &str, status: ExitStatus, lines: &[String]) -> String {
    let quoted = lines[lines.len().saturating_sub(QUOTED_LINES)..].iter().map(|line| format!("\n    | {line}"));
    format!("`{typed}` failed ({status}){}", quoted.collect::<String>())
}
