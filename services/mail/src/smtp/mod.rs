//! One mail through an SMTP server, command by command: what a refusal means and how long an
//! answer may take both depend on the command.

mod refusal;
mod url;

use std::time::Duration;

use ebl_bus::Result;
use lettre::Message;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::DEFAULT_MECHANISMS;
use lettre::transport::smtp::client::{AsyncSmtpConnection, Tls};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{Extension, MailBodyParameter, MailParameter};
use tokio::time::timeout;

pub(crate) use self::url::Relay;
use crate::transport::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The mail's fate is known by then, so the answer does not matter.
const QUIT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// The greeting, EHLO, STARTTLS, AUTH and MAIL, none of which is about this mail.
    Session,
    Recipient,
    DataCommand,
    /// The content and its final dot.
    Content,
}

impl Stage {
    /// By RFC 5321, 4.5.3.2. The content has 3 minutes to be sent and 10 to be accepted: a client
    /// that gives up sooner sends a second copy of what the server has taken.
    fn timeout(self) -> Duration {
        Duration::from_mins(match self {
            Self::Session | Self::Recipient => 5,
            Self::DataCommand => 2,
            Self::Content => 3 + 10,
        })
    }

    async fn run<T>(self, exchange: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
        let silence = |_| Failure::passing("the SMTP server did not answer");
        timeout(self.timeout(), exchange).await.map_err(silence)?.map_err(|error| {
            let text = std::error::Error::source(&error).map(ToString::to_string);
            let is_final = (error.status().zip(text))
                .is_some_and(|(code, text)| refusal::is_final(self, code.into(), &text));
            Failure::new(error, is_final)
        })
    }
}

impl Relay {
    pub(crate) async fn send(&self, message: &Message) -> Result<(), Failure> {
        let mut connection = self.connect().await?;
        let outcome = transfer(message, &mut connection).await;
        let _ = timeout(QUIT_TIMEOUT, connection.abort()).await;
        outcome
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, Failure> {
        let wrapper = if let Tls::Wrapper(tls) = &self.tls { Some(tls.clone()) } else { None };
        let server = (&*self.host, self.port);
        let connecting = AsyncSmtpConnection::connect_tokio1(
            server,
            Some(CONNECT_TIMEOUT),
            &self.hello,
            wrapper,
            None,
        );
        let mut connection = Stage::Session.run(connecting).await?;
        let upgrade = match &self.tls {
            Tls::Required(tls) => Some(tls),
            Tls::Opportunistic(tls) if connection.can_starttls() => Some(tls),
            _ => None,
        };
        if let Some(tls) = upgrade {
            Stage::Session.run(connection.starttls(tls.clone(), &self.hello)).await?;
        }
        if let Some(credentials) = &self.credentials {
            Stage::Session.run(connection.auth(DEFAULT_MECHANISMS, credentials)).await?;
        }
        Ok(connection)
    }
}

async fn transfer(message: &Message, connection: &mut AsyncSmtpConnection) -> Result<(), Failure> {
    let (envelope, content) = (message.envelope(), message.formatted());
    let is_ascii = |address: &lettre::Address| address.to_string().is_ascii();
    let is_to_ascii = envelope.to().iter().all(is_ascii);
    let mut parameters = Vec::new();
    if !is_to_ascii || !envelope.from().is_none_or(is_ascii) {
        if !connection.server_info().supports_feature(Extension::SmtpUtfEight) {
            let reason = "an address is not ASCII before its @, and the SMTP server lacks SMTPUTF8";
            return Err(Failure::new(reason, !is_to_ascii));
        }
        // A server with SMTPUTF8 has 8BITMIME too (RFC 6531, 3.1). All else is encoded as ASCII.
        parameters =
            vec![MailParameter::SmtpUtfEight, MailParameter::Body(MailBodyParameter::EightBitMime)];
    }
    Stage::Session.run(connection.command(Mail::new(envelope.from().cloned(), parameters))).await?;
    for to in envelope.to() {
        Stage::Recipient.run(connection.command(Rcpt::new(to.clone(), Vec::new()))).await?;
    }
    Stage::DataCommand.run(connection.command(Data)).await?;
    Stage::Content.run(connection.message(&content)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;
    use tokio::time;

    use super::*;

    /// Sends to a server that takes so long after the final dot, and never answers QUIT.
    async fn send_to_slow_server(delay: Duration) -> Result<(), Failure> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("smtp://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
            let mut lines = BufReader::new(reader).lines();
            for answer in ["220 ready", "250 hello", "250 from", "250 to", "354 go on"] {
                writer.write_all(format!("{answer}\r\n").as_bytes()).await.unwrap();
                lines.next_line().await.unwrap();
            }
            while lines.next_line().await.unwrap().unwrap() != "." {}
            time::pause();
            time::sleep(delay).await;
            time::resume();
            writer.write_all(b"250 queued\r\n").await.unwrap();
            std::future::pending::<()>().await;
        });
        let ada = || "ada@example.com".parse().unwrap();
        let message = Message::builder().from(ada()).to(ada()).body(String::from("Hi")).unwrap();
        Relay::new(&url, "example.com").unwrap().send(&message).await
    }

    #[tokio::test]
    async fn a_server_has_ten_minutes_after_the_final_dot_but_not_for_ever() {
        send_to_slow_server(Duration::from_mins(10)).await.unwrap();
        assert!(!send_to_slow_server(Duration::from_mins(14)).await.unwrap_err().is_final);
    }
}
