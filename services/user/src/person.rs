//! The export of all that is held about a person.

use ebl_api::authz::require_control;
use ebl_api::user::{ExportOwnData, ExportPerson};
use ebl_bus::{
    Access, ByteStream, Context, Error, Event, Handle, JsonStream, Manifest, Pattern, Receivable,
    Result, Service,
};
use ebl_store::{Record, Stored};
use futures_util::{StreamExt, stream};
use serde_json::{Map, json};

use crate::record::UserRecord;

pub(crate) struct PersonExports;

impl Service for PersonExports {
    const CONTEXT: &str = "user";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ExportPerson>().handle::<ExportOwnData>();
    }
}

impl Handle<ExportPerson> for PersonExports {
    async fn handle(&mut self, export: ExportPerson, cx: &Context) -> Result<JsonStream> {
        let record = cx.records::<UserRecord>().get(&export.id).await?.value;
        require_control::<ExportPerson>(&export.id, cx).await?;
        everything_about(record, cx).await
    }
}

impl Handle<ExportOwnData> for PersonExports {
    async fn handle(&mut self, _: ExportOwnData, cx: &Context) -> Result<JsonStream> {
        // It has what every other service holds, which a limited token may not read.
        if !cx.caller().limits_allow(&Pattern::ALL) {
            return Err(Error::forbidden("this token's permissions lack */*/*"));
        }
        everything_about(cx.records::<UserRecord>().get(cx.caller().id()).await?.value, cx).await
    }
}

async fn everything_about(record: UserRecord, cx: &Context) -> Result<JsonStream> {
    let mut pieces = vec![text(format!(r#"{{"user":{}"#, json!(record.clone().view(cx))))];
    let contributors = cx.bus().catalogue().entries().filter(|entry| {
        let address = entry.address();
        entry.access() == Access::Internal
            && (address.verb(), address.noun()) == ("export", "person")
    });
    for address in contributors.map(|entry| entry.address().clone()).collect::<Vec<_>>() {
        let input = Map::from_iter([("user_id".into(), record.id().into())]);
        let answer = cx.as_service().call_json(&address, input, None).await?;
        pieces.push(text(format!(",{}:", json!(address.context()))));
        pieces.push(JsonStream::decode(answer.encode()?)?.into_bytes());
    }
    let mut event = Event::new("user/revealed/person".parse()?, cx).about(record.resource());
    event.record_id = Some(record.id());
    cx.transact(async |tx| tx.log(event.clone())).await?;
    pieces.push(text("}".into()));
    JsonStream::new(stream::iter(pieces).flatten()).await
}

fn text(json: String) -> ByteStream {
    ByteStream::whole("application/json", json)
}
