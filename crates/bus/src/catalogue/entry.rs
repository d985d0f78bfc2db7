//! One operation as the catalogue knows it.

use serde_json::{Map, Value};

use super::Schemas;
use super::shape::unknown;
use crate::envelope::{Message, Untyped};
use crate::operation::placeholder;
use crate::payload::from_json;
use crate::{
    Access, Address, FieldType, Meter, Operation, Pattern, Reply, ReplyShape, Result, Route, Spec,
    StartError,
};

/// One operation as the catalogue knows it: enough to document it, route to it and decode for it.
#[derive(Debug)]
pub struct Entry {
    pub(crate) spec: Spec,
    address: Address,
    permission: Pattern,
    service: &'static str,
    name: String,
    documentation: String,
    example: Option<Map<String, Value>>,
    fields: Map<String, Value>,
    /// Worked out once, as each request asks.
    types: Vec<(String, FieldType)>,
    required: Vec<String>,
    is_open: bool,
    reply: ReplyShape,
    meter: Meter,
    decode: fn(Value) -> Result<Box<dyn Message>>,
}

impl Entry {
    pub(crate) fn of<O: Operation>(
        service: &'static str,
        schemas: &mut Schemas,
    ) -> Result<Self, StartError> {
        let (input, reply) = schemas.adding_for(O::SPEC.address, |schemas| {
            (schemas.add_parts::<O>(), O::Reply::shape(schemas))
        })?;
        let decode = |json| Ok(Box::new(from_json::<O>(json)?) as _);
        Self::new(O::SPEC, service, O::name().into(), &input, reply, schemas, decode)
    }

    /// For an operation of a service outside the program.
    pub(crate) fn of_guest(
        spec: Spec,
        input: &Value,
        reply: Option<Value>,
    ) -> Result<Self, StartError> {
        let reply = ReplyShape { json: reply, ..ReplyShape::default() };
        let decode = |json| Ok(Box::new(Untyped(json)) as _);
        Self::new(spec, "outside", spec.address.into(), input, reply, &Schemas::default(), decode)
    }

    fn new(
        spec: Spec,
        service: &'static str,
        name: String,
        input: &Value,
        reply: ReplyShape,
        schemas: &Schemas,
        decode: fn(Value) -> Result<Box<dyn Message>>,
    ) -> Result<Self, StartError> {
        let object = schemas.object(input);
        let fields: Map<_, _> =
            object.fields.iter().map(|&(name, field)| (name.into(), field.clone())).collect();
        for template in spec.route.map(|route| route.path).into_iter().chain(spec.resource) {
            let mut named = template.split('/').filter(|segment| segment.contains(['{', '}']));
            let is_field = |segment| placeholder(segment).is_some_and(|f| fields.contains_key(f));
            if let Some(segment) = named.find(|segment| !is_field(*segment)) {
                return Err(StartError::UnknownField { address: spec.address, template, segment });
            }
        }
        Ok(Self {
            spec,
            address: spec.address(),
            permission: Address::new(spec.permission).into(),
            service,
            name,
            documentation: input["description"].as_str().unwrap_or_default().into(),
            example: input["examples"][0].as_object().cloned(),
            required: object.required.into_iter().map(Into::into).collect(),
            is_open: object.is_open,
            types: fields.iter().map(|(name, it)| (name.clone(), schemas.type_of(it))).collect(),
            fields,
            reply,
            meter: Meter::default(),
            decode,
        })
    }

    /// The address.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The permission that a call needs: the address, unless it is [granted as](Spec::granted_as) another.
    pub fn permission(&self) -> &Pattern {
        &self.permission
    }

    /// The name of the service's type, or `outside` for a service in another program.
    pub fn service(&self) -> &'static str {
        self.service
    }

    /// The name of the input's type.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Who may call it.
    pub fn access(&self) -> Access {
        self.spec.access
    }

    /// Where a gateway serves it.
    pub fn route(&self) -> Option<Route> {
        self.spec.route
    }

    /// The template of the resource that it touches.
    pub fn resource(&self) -> Option<&'static str> {
        self.spec.resource
    }

    /// Whether a grant for one's [own records](Spec::owned_records) allows it.
    pub fn has_owned_records(&self) -> bool {
        self.spec.has_owned_records
    }

    /// The media types of its streamed input; empty if it has none.
    pub fn upload(&self) -> &'static [&'static str] {
        self.spec.upload
    }

    /// The header that carries this field over HTTP, if one does. An upload's input goes in its
    /// URL, which is no place for a secret.
    pub fn header_of(&self, field: &str, schemas: &Schemas) -> Option<String> {
        let schema = self.fields.get(field).filter(|_| !self.upload().is_empty())?;
        (schemas.resolve(schema)["format"] == "password").then(|| format!("ebl-{field}"))
    }

    /// The first paragraph of its documentation, on one line.
    pub fn summary(&self) -> String {
        self.paragraphs().0.replace('\n', " ").trim_end_matches('.').into()
    }

    /// The rest of its documentation.
    pub fn description(&self) -> &str {
        self.paragraphs().1
    }

    fn paragraphs(&self) -> (&str, &str) {
        self.documentation.split_once("\n\n").unwrap_or((&self.documentation, ""))
    }

    /// A whole input that works, from `#[schema(examples(json!({…})))]` on its type.
    pub fn example(&self) -> Option<&Map<String, Value>> {
        self.example.as_ref()
    }

    /// The schema of each field of its input.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.fields
    }

    /// The JSON type of this field of its input. That of an unknown one is any.
    pub fn type_of(&self, field: &str) -> FieldType {
        let found = self.types.iter().find(|(name, _)| name == field);
        found.map_or(FieldType::Any, |(_, field_type)| *field_type)
    }

    /// Whether the input must have this field.
    pub fn requires(&self, field: &str) -> bool {
        self.required.iter().any(|required| required == field)
    }

    /// Its calls on this node so far. A `send` counts until it is accepted.
    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// What its reply looks like.
    pub fn reply(&self) -> &ReplyShape {
        &self.reply
    }

    /// The field of its input that chooses between a page and a stream, if it can reply with either.
    pub fn live_field(&self) -> Option<&'static str> {
        let is_listing = self.reply.json.is_some() && self.reply.item.is_some();
        Some(self.spec.live_field).filter(|name| is_listing && self.fields.contains_key(*name))
    }

    /// Whether a call with this input replies with a stream that may stay open.
    pub fn opens_stream(&self, input: &Map<String, Value>) -> bool {
        match self.live_field() {
            Some(name) => input.get(name) == Some(&Value::Bool(true)),
            None => self.reply.item.is_some() || (self.reply.bytes && !self.spec.is_buffered),
        }
    }

    /// Reads an input that another node has written.
    pub(crate) fn read(&self, input: Value) -> Result<Box<dyn Message>> {
        (self.decode)(input)
    }

    pub(crate) fn decode(
        &self,
        input: Map<String, Value>,
        schemas: &Schemas,
    ) -> Result<Box<dyn Message>> {
        // Most fields are texts, of which a schema has nothing more to say here.
        let is_text =
            |name, value: &Value| value.is_string() && self.type_of(name) == FieldType::String;
        for (name, value) in input.iter().filter(|(name, value)| !is_text(name, value)) {
            match self.fields.get(name) {
                Some(field) => schemas.check(field, value, name)?,
                None if self.is_open => {}
                None => return Err(unknown(name, self.fields.keys().map(String::as_str))),
            }
        }
        // A unit struct reads from null and not from an empty object.
        let is_empty = input.is_empty();
        (self.decode)(input.into()).or_else(|error| {
            if is_empty { (self.decode)(Value::Null).or(Err(error)) } else { Err(error) }
        })
    }
}
