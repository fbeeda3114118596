//! A connection's socket, with as few wake-ups as can be: they are most of what a relayed call costs.

use std::{
    io::{self, ErrorKind, IoSlice, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf, unix::AsyncFd};

/// Bytes gathered for one write. A socket's own buffer holds not much more.
const GATHERED: usize = 128 << 10;

/// A socket that is watched for room to write wakes its thread each time that the peer reads, so this one is watched
/// for that only while it is full.
pub struct Wire {
    reader: AsyncFd<UnixStream>,
    /// A duplicate of the socket, so that room to write can be watched separately. It is in exactly one of these two
    /// fields.
    unwatched: Option<UnixStream>,
    full: Option<AsyncFd<UnixStream>>,
    gathered: Vec<u8>,
    /// `h2` flushes after each large DATA frame, although more frames or the trailers are usually next.
    after_data: bool,
}

#[allow(deprecated, reason = "it is unsound for a type that does not own its descriptor, and this one does")]
fn watch(socket: UnixStream, interest: Interest) -> io::Result<AsyncFd<UnixStream>> {
    AsyncFd::with_interest(socket, interest)
}

impl Wire {
    pub fn new(stream: tokio::net::UnixStream) -> io::Result<Self> {
        let socket = stream.into_std()?;
        let unwatched = Some(socket.try_clone()?);
        let reader = watch(socket, Interest::READABLE)?;
        Ok(Self { reader, unwatched, full: None, gathered: Vec::new(), after_data: false })
    }

    fn poll_send(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while !self.gathered.is_empty() {
            let room = match &self.full {
                Some(full) => Some(ready!(full.poll_write_ready(context))?),
                None => None,
            };
            match (self.reader.get_ref().write(&self.gathered), room) {
                (Ok(sent), _) => drop(self.gathered.drain(..sent)),
                (Err(error), _) if error.kind() != ErrorKind::WouldBlock => return Poll::Ready(Err(error)),
                (Err(_), Some(mut room)) => room.clear_ready(),
                (Err(_), None) => {
                    self.full = Some(watch(self.unwatched.take().ok_or(ErrorKind::BrokenPipe)?, Interest::WRITABLE)?);
                }
            }
        }
        if let Some(full) = self.full.take() {
            self.unwatched = Some(full.into_inner());
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Wire {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        loop {
            let mut readable = ready!(self.reader.poll_read_ready(context))?;
            let room = buffer.initialize_unfilled();
            let Ok(length) = readable.try_io(|socket| socket.get_ref().read(room)) else { continue };
            let length = length?;
            // A read that does not fill the buffer has emptied the socket, which saves a second read to find that out.
            if length < room.len() {
                readable.clear_ready();
            }
            buffer.advance(length);
            return Poll::Ready(Ok(()));
        }
    }
}

impl AsyncWrite for Wire {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if self.gathered.len() >= GATHERED {
            ready!(self.poll_send(context))?;
        }
        // Only a large DATA frame comes in two parts.
        self.after_data = parts.len() > 1;
        Poll::Ready(self.gathered.write_vectored(parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.after_data) {
            // `h2` flushes again when it has no more frames, and also whenever it is woken.
            context.waker().wake_by_ref();
            return Poll::Ready(Ok(()));
        }
        self.poll_send(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Poll::Ready(self.reader.get_ref().shutdown(Shutdown::Write))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    fn pair() -> (Wire, Wire) {
        let (near, far) = tokio::net::UnixStream::pair().unwrap();
        (Wire::new(near).unwrap(), Wire::new(far).unwrap())
    }

    #[tokio::test]
    async fn a_socket_that_fills_again_and_again_loses_nothing_and_is_then_left_unwatched() {
        let ((mut near, mut far), mut got) = (pair(), Vec::new());
        let sent: Vec<u8> = (0..4_000_000_u32).map(|count| (count % 251) as u8).collect();
        let write = async {
            for chunk in sent.chunks(50_000) {
                near.write_all(chunk).await.unwrap();
                assert!(near.gathered.len() < GATHERED + chunk.len());
            }
            near.shutdown().await.unwrap();
        };
        tokio::join!(write, far.read_to_end(&mut got)).1.unwrap();
        assert!(got == sent && near.full.is_none());
    }

    #[tokio::test]
    async fn a_writer_that_waits_for_room_hears_that_the_peer_has_gone() {
        let (mut near, far) = pair();
        near.write_all(&vec![0; 4_000_000]).await.unwrap();
        let (flushed, ()) = tokio::join!(biased; near.flush(), async { drop(far) });
        assert!(flushed.is_err());
    }

    #[tokio::test]
    async fn a_large_frame_goes_out_with_what_follows_it() {
        let ((mut near, far), mut got) = (pair(), [0; 32]);
        assert_eq!(near.write_vectored(&[IoSlice::new(b"head "), IoSlice::new(b"data ")]).await.unwrap(), 10);
        near.flush().await.unwrap();
        assert_eq!(far.reader.get_ref().read(&mut got).unwrap_err().kind(), ErrorKind::WouldBlock);
        near.write_all(b"trailers").await.unwrap();
        near.flush().await.unwrap();
        let length = far.reader.get_ref().read(&mut got).unwrap();
        assert_eq!(&got[..length], b"head data trailers");
    }
}
