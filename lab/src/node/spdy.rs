//! Just enough of a SPDY/3.1 server for `kubectl port-forward`. No crate has the server's side.
//!
//! For each connection the client opens an error stream and then a data stream, tied together by a request id.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc;

use crate::runtime::Task;

const CONTROL: u32 = 0x8003_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const RST_STREAM: u32 = CONTROL | 3;
const PING: u32 = CONTROL | 6;
const GOAWAY: u32 = CONTROL | 7;
const FIN: u8 = 1;
const HEADERS_LIMIT: usize = 8 << 10;

/// The protocol fixes this zlib dictionary: these words, each after its length, and then the rest as it stands.
const DICTIONARY_WORDS: &str = "\
    options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,\
    accept-ranges,age,allow,authorization,cache-control,connection,content-base,content-encoding,content-language,\
    content-length,content-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,\
    if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,\
    proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,\
    user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,\
    keep-alive,origin";
const DICTIONARY_REST: &str = "\
    100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505\
    203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidden\
    404 Not Found500 Internal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug \
    Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,\
    application/xml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age=gzip,deflate,sdch\
    charset=utf-8charset=iso-8859-1,utf-,*,enq=0.";

/// A control frame's version and type, or a data frame's stream; the flags; and the payload.
struct Frame(u32, u8, Vec<u8>);

pub(super) async fn serve(connection: impl AsyncRead + AsyncWrite, task: Task) -> Result<()> {
    let (reader, mut writer) = tokio::io::split(connection);
    let (outgoing, mut queue) = mpsc::channel::<Frame>(64);
    let write = async {
        while let Some(Frame(head, flags, payload)) = queue.recv().await {
            let length = u32::from(flags) << 24 | payload.len() as u32;
            writer.write_all(&[&head.to_be_bytes()[..], &length.to_be_bytes(), &payload].concat()).await?;
            writer.flush().await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = read(reader, outgoing, &task) => ended,
        ended = write => ended,
    }
}

async fn read(mut reader: impl AsyncRead + Unpin, outgoing: mpsc::Sender<Frame>, task: &Task) -> Result<()> {
    let (mut headers, mut error_streams, mut to_pod, mut pumps) =
        (Headers::new()?, HashMap::new(), HashMap::new(), tokio::task::JoinSet::new());
    loop {
        let (head, flags_and_length) = (reader.read_u32().await?, reader.read_u32().await?);
        let mut payload = vec![0; (flags_and_length & 0xff_ffff) as usize];
        reader.read_exact(&mut payload).await?;
        match head {
            SYN_STREAM => {
                let stream = number(&mut &payload[..])?;
                let fields = headers.read(payload.get(10..).context("a short SYN_STREAM")?)?;
                let field = |name: &str| fields.get(name).cloned().unwrap_or_default();
                outgoing.send(Frame(SYN_REPLY, 0, [&stream.to_be_bytes()[..], &headers.none()?].concat())).await?;
                if field("streamtype") == "error" {
                    error_streams.insert(field("requestid"), stream);
                    continue;
                }
                let errors = error_streams.remove(&field("requestid")).context("a data stream with no error stream")?;
                let from_pod = connect(task, field("port").parse()?).await.map(|pod| {
                    let (from_pod, writer) = pod.into_split();
                    to_pod.insert(stream, writer);
                    from_pod
                });
                pumps.spawn(pump(from_pod, stream, errors, outgoing.clone()));
            }
            RST_STREAM => drop(to_pod.remove(&number(&mut &payload[..])?)),
            PING => outgoing.send(Frame(PING, 0, payload)).await?,
            GOAWAY => return Ok(()),
            stream => {
                let Some(pod) = to_pod.get_mut(&stream) else { continue };
                if pod.write_all(&payload).await.is_err() || (flags_and_length >> 24) as u8 & FIN != 0 {
                    to_pod.remove(&stream);
                }
            }
        }
    }
}

/// Sends what the pod says, or why it cannot be reached, and then ends both streams.
async fn pump(
    from_pod: Result<OwnedReadHalf, String>,
    data: u32,
    errors: u32,
    outgoing: mpsc::Sender<Frame>,
) -> Result<()> {
    match from_pod {
        Ok(mut pod) => {
            let mut buffer = vec![0; 16 << 10];
            while let Ok(length @ 1..) = pod.read(&mut buffer).await {
                outgoing.send(Frame(data, 0, buffer[..length].to_vec())).await?;
            }
        }
        Err(error) => outgoing.send(Frame(errors, 0, error.into_bytes())).await?,
    }
    for stream in [data, errors] {
        outgoing.send(Frame(stream, FIN, Vec::new())).await?;
    }
    Ok(())
}

/// The two zlib streams that carry all header blocks of a connection.
struct Headers {
    incoming: Decompress,
    outgoing: Compress,
}

impl Headers {
    fn new() -> Result<Self> {
        let mut outgoing = Compress::new(Compression::fast(), true);
        outgoing.set_dictionary(&dictionary())?;
        Ok(Self { incoming: Decompress::new(true), outgoing })
    }

    fn read(&mut self, block: &[u8]) -> Result<HashMap<String, String>> {
        let (mut plain, before) = (Vec::with_capacity(HEADERS_LIMIT), self.incoming.total_in());
        if let Err(error) = self.incoming.decompress_vec(block, &mut plain, FlushDecompress::Sync) {
            error.needs_dictionary().context("a damaged header block")?;
            self.incoming.set_dictionary(&dictionary())?;
            self.incoming.decompress_vec(
                &block[(self.incoming.total_in() - before) as usize..],
                &mut plain,
                FlushDecompress::Sync,
            )?;
        }
        let mut rest = &plain[..];
        (0..number(&mut rest)?).map(|_| Ok((text(&mut rest)?.to_lowercase(), text(&mut rest)?))).collect()
    }

    /// A block with no headers.
    fn none(&mut self) -> Result<Vec<u8>> {
        let mut block = Vec::with_capacity(64);
        self.outgoing.compress_vec(&[0; 4], &mut block, FlushCompress::Sync)?;
        Ok(block)
    }
}

fn dictionary() -> Vec<u8> {
    let words =
        DICTIONARY_WORDS.split(',').flat_map(|word| (word.len() as u32).to_be_bytes().into_iter().chain(word.bytes()));
    words.chain(DICTIONARY_REST.bytes()).collect()
}

fn number(bytes: &mut &[u8]) -> Result<u32> {
    let Some((number, rest)) = bytes.split_first_chunk() else { bail!("a short frame") };
    *bytes = rest;
    Ok(u32::from_be_bytes(*number))
}

fn text(bytes: &mut &[u8]) -> Result<String> {
    let length = number(bytes)? as usize;
    Ok(String::from_utf8_lossy(bytes.split_off(..length).context("a short header")?).into_owned())
}

/// Connects to a port of the pod. The error is for the client.
pub(super) async fn connect(task: &Task, port: u16) -> Result<TcpStream, String> {
    let refused = || format!("error forwarding port {port}: connection refused");
    let address = task.network.address_of(&task.pod, port.into()).ok_or_else(refused)?;
    let connection = TcpStream::connect(address).await.map_err(|_| refused())?;
    let _ = connection.set_nodelay(true);
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dictionary_has_the_checksum_that_peers_ask_for() {
        assert_eq!(Compress::new(Compression::fast(), true).set_dictionary(&dictionary()).unwrap(), 0xe3c6_a7c2);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn headers_come_back_whole_and_a_cut_block_gives_no_others(
            blocks in proptest::collection::vec(proptest::collection::hash_map("[a-z]{1,9}", ".{0,9}", 0..4), 1..4),
            cut: proptest::sample::Index,
        ) {
            let (mut client, mut server) = (Headers::new().unwrap(), Headers::new().unwrap());
            for fields in &blocks {
                let mut plain = (fields.len() as u32).to_be_bytes().to_vec();
                for text in fields.iter().flat_map(|(name, value)| [name, value]) {
                    plain.extend((text.len() as u32).to_be_bytes().into_iter().chain(text.bytes()));
                }
                let mut block = Vec::with_capacity(1024);
                client.outgoing.compress_vec(&plain, &mut block, FlushCompress::Sync).unwrap();
                assert_eq!(&server.read(&block).unwrap(), fields);
                if std::ptr::eq(fields, &blocks[0]) {
                    let half = Headers::new().unwrap().read(&block[..cut.index(block.len())]);
                    assert!(half.is_err() || half.is_ok_and(|half| half == *fields));
                }
            }
        }
    }
}
