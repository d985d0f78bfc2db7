// How a contact is shown and edited.

import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";

import { path } from "../api";
import { inWords, t } from "../messages";
import { usePlace } from "../place";
import type { Schemas } from "../types";
import { group, rows } from "../ui/composite";
import type { Field } from "../ui/form";
import { type Input, area, choice, email, lines, text, word } from "../ui/inputs";
import type { Column } from "../ui/list";
import { Facts } from "../ui/parts";

export type Contact = Schemas["Contact"];
type Fields = Schemas["ContactFields"];
type Kinds = [types: string[], label: string][];

export const contactPath = ({ book, id }: Pick<Contact, "book" | "id">): string => path`~/books/${book}/contacts/${id}`;

const kinds = (...types: ("home" | "work" | "cell" | "fax")[]): Kinds =>
  types.map((it) => [[it], t(`ui.contact.${it}`)]);

/** Files bring other kinds, and several at once. */
function kindField(options: Kinds): Field {
  const labelOf = (type: string) => options.find(([it]) => String(it) === type)?.[1] ?? inWords(type);
  const render: Input<string[]>["render"] = (props) => {
    const types = props.value ?? [];
    const own: Kinds =
      options.some(([it]) => String(it) === String(types)) || types.length === 0
        ? []
        : [[types, types.map(labelOf).join(", ")]];
    return choice([[[], ""], ...own, ...options]).render({ ...props, value: types });
  };
  return { name: "types", label: t("ui.contact.kind"), input: { render }, isHalf: true };
}

function points(name: string, label: string, input: Input, options: Kinds): Field {
  return {
    name,
    label,
    input: rows([{ name: "value", label, input, required: true, isHalf: true }, kindField(options)]),
  };
}

export function postalAddresses(options: Kinds): Field {
  const part = (
    name: "recipient" | "extended" | "po_box" | "postal_code" | "locality" | "region" | "country",
  ): Field => ({
    name,
    label: t(`ui.address.${name}`),
    isHalf: true,
  });
  const street: Field = { name: "street", label: t("ui.address.street"), input: area(2) };
  return {
    name: "addresses",
    label: t("ui.addresses"),
    input: rows([
      kindField(options),
      part("recipient"),
      street,
      part("extended"),
      part("po_box"),
      part("postal_code"),
      part("locality"),
      part("region"),
      part("country"),
    ]),
  };
}

export const contactFields = (): Field[] => [
  {
    name: "name",
    label: t("ui.name"),
    input: group([
      { name: "given", label: t("ui.given_name"), isHalf: true },
      { name: "family", label: t("ui.family_name"), isHalf: true },
      ...(["prefix", "additional", "suffix"] as const).map((name) => ({
        name,
        label: t(`ui.name_${name}`),
        isHalf: true,
      })),
    ]),
  },
  { name: "full_name", label: t("ui.display_name"), isHalf: true },
  { name: "organization", label: t("ui.contact.organization"), isHalf: true },
  { name: "department", label: t("ui.contact.department"), isHalf: true },
  { name: "title", label: t("ui.contact.title"), isHalf: true },
  points("emails", t("email"), email, kinds("work", "home")),
  points("phones", t("ui.contact.phone"), text({ type: "tel" }), kinds("cell", "work", "home", "fax")),
  postalAddresses([
    ...kinds("work", "home"),
    [["billing"], t("ui.address.billing")],
    [["delivery"], t("ui.address.delivery")],
  ]),
  points("urls", t("ui.contact.url"), word, kinds("work", "home")),
  { name: "birthday", label: t("ui.contact.birthday"), input: word, hint: t("ui.contact.birthday_hint"), isHalf: true },
  {
    name: "categories",
    label: t("ui.contact.categories"),
    input: lines(),
    hint: t("ui.contact.categories_hint"),
    isHalf: true,
  },
  { name: "nicknames", label: t("ui.nicknames"), input: lines(), hint: t("ui.contact.categories_hint"), isHalf: true },
  { name: "note", label: t("ui.contact.note"), input: area() },
];

/** It is fetched, as an image's own request would have no token. */
export function Photo({ of: contact }: { of: Contact }): VNode {
  const { api } = usePlace();
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    if (!contact.has_photo) return undefined;
    const made = api.blob(`${contactPath(contact)}/photo`).then(URL.createObjectURL, () => undefined);
    void made.then(setUrl);
    return () => void made.then((it) => it && URL.revokeObjectURL(it));
  }, [contact.id, contact.updated_at]);
  return url ? (
    <img class="photo" src={url} alt="" />
  ) : (
    <span class="photo" data-initial={Array.from(contact.full_name ?? "")[0]} />
  );
}

const first = (all?: Schemas["ContactPoint"][]): string | undefined =>
  (all?.find((it) => it.preferred) ?? all?.[0])?.value;

export const contactColumns = (): Column<Fields>[] => [
  [t("ui.contact.organization"), (it) => it.organization],
  [t("email"), (it) => first(it.emails)],
  [t("ui.contact.phone"), (it) => first(it.phones)],
];

export function ContactFacts({ of: contact }: { of: Fields }): VNode {
  const listed = (all?: string[]) => Boolean(all?.length) && all!.map((it) => <div>{it}</div>);
  const places = contact.addresses?.map((it) =>
    [it.street, it.postal_code, it.locality, it.country].filter(Boolean).join(", "),
  );
  return (
    <Facts
      facts={[
        [t("ui.contact.organization"), contact.organization],
        [t("ui.contact.title"), contact.title],
        [t("email"), listed(contact.emails?.map((it) => it.value))],
        [t("ui.contact.phone"), listed(contact.phones?.map((it) => it.value))],
        [t("ui.addresses"), listed(places)],
        [t("ui.contact.birthday"), contact.birthday],
        [t("ui.contact.note"), contact.note],
      ]}
    />
  );
}
