//! The Unix socket on which the plug-in reaches this process, and the framing of its messages.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{panic, process, thread};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use tempfile::TempDir;

/// The stack size of a thread that runs an allocator, which may recurse over blocks.
const STACK_BYTES: usize = 256 << 20;

/// A short path without special characters, by which child processes reach `file` while it is open.
pub fn get_descriptor_path(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()).into()
}

/// A socket in a private directory.
pub struct Server {
    listener: UnixListener,
    socket_path: PathBuf,
    _directory: (File, TempDir),
}

impl Server {
    pub fn bind() -> Result<Self> {
        let bind = || {
            let mut builder = tempfile::Builder::new();
            let directory = builder.prefix("ralab-").permissions(Permissions::from_mode(0o700)).tempdir()?;
            // A socket's path is limited to 107 bytes, which `$TMPDIR` alone may exceed.
            let handle = File::open(&directory)?;
            let socket_path = get_descriptor_path(&handle).join("socket");
            let listener = UnixListener::bind(&socket_path)?;
            io::Result::Ok(Self { listener, socket_path, _directory: (handle, directory) })
        };
        bind().context("cannot create a socket for the plug-in")
    }

    pub fn get_socket_path(&self) -> &PathBuf {
        &self.socket_path
    }

    /// Calls `serve` on a new thread for each connection that is made until `run_clients` returns. Returns the
    /// results of both.
    pub fn serve_during<T, S: Send>(
        self,
        run_clients: impl FnOnce() -> T,
        serve: impl Fn(Connection) -> S + Sync,
    ) -> Result<(T, Vec<S>)> {
        let (is_finished, serve) = (&AtomicBool::new(false), &serve);
        let Self { listener, socket_path, _directory } = self;
        thread::scope(|scope| {
            // If accepting fails, the listener is dropped, so that clients fail instead of waiting.
            let acceptor = scope.spawn(move || {
                let mut threads = Vec::new();
                loop {
                    let (stream, _) = listener.accept()?;
                    let mut connection = Connection(BufReader::with_capacity(1 << 16, stream));
                    // The last connection is the one that is made below. A client's may still precede it.
                    if is_finished.load(Ordering::SeqCst) && connection.0.fill_buf()? == [0] {
                        return io::Result::Ok(threads);
                    }
                    let builder = thread::Builder::new().stack_size(STACK_BYTES);
                    threads.push(builder.spawn_scoped(scope, move || serve(connection))?);
                }
            });
            let result = run_clients();
            is_finished.store(true, Ordering::SeqCst);
            _ = UnixStream::connect(socket_path).and_then(|mut stream| stream.write_all(&[0]));
            let threads = join_thread(acceptor).context("cannot accept a connection from the plug-in")?;
            Ok((result, threads.into_iter().map(join_thread).collect()))
        })
    }
}

fn join_thread<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// A connection from the plug-in. Each message follows its length, in 32 bits.
pub struct Connection(BufReader<UnixStream>);

impl Connection {
    /// Replaces `message` with the next one. Returns false if the compiler has closed the connection or died,
    /// which its exit status tells apart.
    pub fn receive_message(&mut self, message: &mut Vec<u8>) -> bool {
        // A thread that blocks in `read` is also woken when the compiler reads the reply. `poll` wakes only
        // for input, and if it fails, `read` still waits.
        if self.0.buffer().is_empty() {
            _ = poll(&mut [PollFd::new(self.0.get_ref(), PollFlags::IN)], None);
        }
        let mut length = [0; 4];
        self.0.read_exact(&mut length).is_ok() && {
            message.resize(u32::from_le_bytes(length) as usize, 0);
            self.0.read_exact(message).is_ok()
        }
    }

    /// Returns false if the compiler has died.
    pub fn send_message(&mut self, message: &[u8]) -> bool {
        let length = u32::try_from(message.len()).expect("function sizes are limited").to_le_bytes();
        self.0.get_mut().write_all(&[&length, message].concat()).is_ok()
    }
}
