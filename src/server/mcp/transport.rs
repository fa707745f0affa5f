//! The MCP transport on standard input and output. It answers invalid lines itself.

use std::io;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{Empty, Stdout};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::framing::{self, Frame};

pub(super) struct StdioTransport {
    frames: mpsc::Receiver<Frame>,
    /// Only its writing half is used.
    output: AsyncRwTransport<RoleServer, Empty, Stdout>,
    /// The write of an error response. It is a task because rmcp may cancel `receive` at any await point.
    pending_write: Option<JoinHandle<io::Result<()>>>,
}

impl StdioTransport {
    pub(super) fn start() -> io::Result<Self> {
        let (sender, frames) = mpsc::channel(1);
        std::thread::Builder::new().name("stdin".to_owned()).spawn(move || {
            if let Err(error) = forward_frames(&sender) {
                tracing::error!("cannot read standard input: {error}");
            }
        })?;
        Ok(Self { frames, output: AsyncRwTransport::new(tokio::io::empty(), tokio::io::stdout()), pending_write: None })
    }
}

fn forward_frames(sender: &mpsc::Sender<Frame>) -> io::Result<()> {
    let mut input = io::stdin().lock();
    while let Some(frame) = framing::read_frame(&mut input)? {
        if sender.blocking_send(frame).is_err() {
            break;
        }
    }
    Ok(())
}

impl Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(write) = &mut self.pending_write {
                let result = write.await;
                self.pending_write = None;
                result.ok()?.ok()?;
            }
            match self.frames.recv().await? {
                Ok(message) => return Some(message),
                Err(response) => {
                    let write = self.output.send(ServerJsonRpcMessage::Error(response));
                    self.pending_write = Some(tokio::spawn(write));
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}
