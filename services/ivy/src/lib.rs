//! One client's texts on an Ivy bus.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

use std::io;
use std::net::SocketAddr;

use ebl_api::client::FindClient;
use ebl_bus::{
    Adaptor, Client, ClientUid, Context, Error, Event, Handle, Manifest, Page, Paging, Pattern,
    Result, Service, operation,
};
use ebl_ivy::{Agent, BusAddress};
use serde::Serialize;
use tokio::sync::watch;
use utoipa::ToSchema;

/// As an adaptor it keeps the agent on the Ivy bus, and as a service it answers for it. A bus
/// needs it as both.
#[derive(Clone)]
pub struct Ivy {
    agent: Agent,
    client: String,
    client_changes: watch::Sender<()>,
}

impl Adaptor for Ivy {
    const CONTEXT: &str = <Self as Service>::CONTEXT;

    /// The agent is there for as long as its client is, and is active.
    async fn run(&self, cx: &Context) -> Result<()> {
        loop {
            let Some(client) = self.active_client(cx).await? else {
                tracing::warn!(
                    "Ivy waits for the client `{}` to be created or resumed",
                    self.client
                );
                self.change_from(None, cx).await?;
                continue;
            };
            let in_client = cx.in_client(client.clone());
            tokio::select! {
                Err(failure) = self.agent.serve(&in_client) => return Err(Error::internal(failure)),
                changed = self.change_from(Some(client.uid()), cx) => changed?,
            }
        }
    }

    async fn stop(&self, _: &Context) {
        self.agent.left().await;
    }
}

impl Ivy {
    /// Opens the sockets of an agent that carries the texts of the client with this id.
    pub fn new(bus: BusAddress, client: &str) -> io::Result<Self> {
        let agent = Agent::new("EBL", bus)?;
        Ok(Self { agent, client: client.into(), client_changes: watch::Sender::default() })
    }

    async fn active_client(&self, cx: &Context) -> Result<Option<Client>> {
        let found = cx.call(FindClient::new(&self.client)).await?;
        Ok(found.as_ref().map(Client::from).filter(Client::is_active))
    }

    async fn change_from(&self, uid: Option<&ClientUid>, cx: &Context) -> Result<()> {
        let mut changes = self.client_changes.subscribe();
        while self.active_client(cx).await?.as_ref().map(Client::uid) == uid {
            changes.changed().await.map_err(Error::internal)?;
        }
        Ok(())
    }

    async fn note_client_change(&mut self, _: Event, _: &Context) -> Result<()> {
        self.client_changes.send_replace(());
        Ok(())
    }

    fn agent_in(&self, cx: &Context) -> Result<&Agent> {
        let is_ours = cx.client().id() == self.client;
        is_ours
            .then_some(&self.agent)
            .ok_or_else(|| Error::not_found("this client is on no Ivy bus"))
    }
}

impl Service for Ivy {
    const CONTEXT: &str = "ivy";
    const ABOUT: &str = "The other agents on the Ivy bus.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ListAgents>().handle::<SendDirect>();
        manifest.subscribe(Pattern::new("client/*/client"), Self::note_client_change);
    }
}

/// List the agents that are connected.
#[operation("ivy/list/agent" -> Page<IvyAgent>, get = "~/ivy/agents")]
struct ListAgents {
    /// Which page.
    paging: Paging,
}

/// Another program on the Ivy bus.
#[derive(Serialize, ToSchema)]
struct IvyAgent {
    /// What it calls itself.
    name: String,
    /// Where it listens.
    #[schema(value_type = String)]
    address: SocketAddr,
}

impl Handle<ListAgents> for Ivy {
    async fn handle(&mut self, list: ListAgents, cx: &Context) -> Result<Page<IvyAgent>> {
        let (size, mut peers) = (list.paging.size()?, self.agent_in(cx)?.peers());
        peers.retain(|peer| Some(peer.address.to_string()) > list.paging.cursor);
        peers.sort_by_key(|peer| peer.address.to_string());
        let next_cursor = (peers.len() > size).then(|| peers[size - 1].address.to_string());
        peers.truncate(size);
        let peers = Page::new(peers, next_cursor);
        Ok(peers.map(|peer| IvyAgent { name: peer.name, address: peer.address }))
    }
}

/// Send a direct message to the agents of one name, whatever they subscribe to.
#[operation("ivy/send/text" -> (), post = "~/ivy/agents/{agent}/texts")]
#[schema(examples(json!({"text": "recalibrate"})))]
struct SendDirect {
    /// The agent's name.
    agent: String,
    /// One line.
    text: String,
    /// A number that goes with it.
    #[serde(default)]
    number: i32,
}

impl Handle<SendDirect> for Ivy {
    async fn handle(&mut self, direct: SendDirect, cx: &Context) -> Result<()> {
        self.agent_in(cx)?.send_direct(&direct.agent, direct.number, &direct.text)
    }
}
