// Address books: a client's in the console, and a user's own on the account page.

import type { VNode } from "preact";

import { path, withQuery } from "../api";
import { t } from "../messages";
import { WHOLE_CLIENT, useGet, usePlace } from "../place";
import { go } from "../route";
import type { Schemas } from "../types";
import { Action } from "../ui/action";
import { RecordEditor } from "../ui/editor";
import type { Field } from "../ui/form";
import { area, choice } from "../ui/inputs";
import { List } from "../ui/list";
import { Heading, Nested, Section, ShownOnce, Tabs } from "../ui/parts";
import { Loaded } from "../ui/status";
import { type Contact, Photo, contactColumns, contactFields, contactPath } from "./contact";
import { Duplicates } from "./duplicates";
import { Import } from "./import";
import { Sharing } from "./sharing";

type Book = Schemas["Book"];
type BookProps = { book: Book; can: (address: string) => boolean };

const bookFields = (): Field[] => [
  { name: "name", label: t("ui.name"), required: true },
  { name: "description", label: t("ui.book.description"), input: area(2) },
];

/** Titles that the import knows, and their labels. */
const importedFields = (): [string, string][] => [
  ["Name", t("ui.name")],
  ["First Name", t("ui.given_name")],
  ["Last Name", t("ui.family_name")],
  ["Company", t("ui.contact.organization")],
  ["Department", t("ui.contact.department")],
  ["Job Title", t("ui.contact.title")],
  ["Email", t("email")],
  ["Phone", t("ui.contact.phone")],
  ["Mobile", t("ui.contact.cell")],
  ["Fax", t("ui.contact.fax")],
  ["Website", t("ui.contact.url")],
  ["Street", t("ui.address.street")],
  ["Postcode", t("ui.address.postal_code")],
  ["City", t("ui.address.locality")],
  ["Region", t("ui.address.region")],
  ["Country", t("ui.address.country")],
  ["Birthday", t("ui.contact.birthday")],
  ["Notes", t("ui.contact.note")],
  ["Categories", t("ui.contact.categories")],
];

function OneContact({ book, can, id }: BookProps & { id: string }): VNode {
  const { api, link } = usePlace();
  const [target, up] = [contactPath({ book: book.id, id }), link("books", book.id)];
  return (
    <Loaded from={useGet<Contact>(target)}>
      {(contact) => (
        <>
          <Heading
            title={contact.full_name || "–"}
            badge={contact.has_photo && <Photo of={contact} />}
            up={[book.name, up]}
          >
            <Action
              label={t("ui.delete")}
              title={t("ui.delete_title", { name: contact.full_name ?? "" })}
              kind="danger"
              when={can("address/delete/contact")}
              warning={t("ui.final")}
              run={() => api.delete(target).then(() => go(up))}
            />
          </Heading>
          <RecordEditor target={target} fields={contactFields()} canEdit={can("address/update/contact")} />
        </>
      )}
    </Loaded>
  );
}

function OneBook({ book, can, tab }: BookProps & { tab?: string }): VNode {
  const { api, may, link } = usePlace();
  const [target, here] = [path`~/books/${book.id}`, link("books", book.id)];
  const format: Field = {
    name: "format",
    label: t("ui.book.format"),
    input: choice([
      ["vcard4", "vCard 4.0"],
      ["vcard3", "vCard 3.0"],
      ["csv", "CSV"],
    ]),
  };
  const contacts = () => (
    <List<Contact>
      target={`${target}/contacts`}
      searchBy="q"
      columns={[
        [
          t("ui.name"),
          (it) => (
            <a class="person" href={`${here}/contacts/${it.id}`}>
              <Photo of={it} /> {it.full_name || "–"}
            </a>
          ),
        ],
        ...contactColumns(),
      ]}
      empty={t("ui.none")}
    />
  );
  const details = () => (
    <>
      <RecordEditor target={target} fields={bookFields()} canEdit={can("address/update/book")} />
      <p>
        <Action
          label={t("ui.delete")}
          title={t("ui.delete_title", { name: book.name })}
          kind="danger"
          when={can("address/delete/book")}
          warning={t("ui.book.delete")}
          run={() => api.delete(target).then(() => go(link("books")))}
        />
      </p>
    </>
  );
  return (
    <>
      <Heading title={book.name} about={book.description ?? undefined} up={[t("ui.books"), link("books")]}>
        <Action
          label={t("ui.book.export")}
          when={can("address/export/contact")}
          fields={[format]}
          initial={{ format: "vcard4" }}
          run={(values) =>
            api.download(withQuery(`${target}/export`, values), book.name + (values.format === "csv" ? ".csv" : ".vcf"))
          }
        />
        {can("address/import/contact") && (
          <a class="button" href={`${here}/import`}>
            {t("ui.import")}
          </a>
        )}
        <Action
          label={t("ui.contact.add")}
          kind="primary"
          when={can("address/create/contact")}
          fields={contactFields()}
          run={(values) => api.post(`${target}/contacts`, values)}
        />
      </Heading>
      <Tabs
        base={here}
        label={book.name}
        current={tab}
        tabs={[
          ["contacts", t("ui.contacts"), can("address/list/contact"), contacts],
          [
            "duplicates",
            t("ui.duplicates"),
            can("address/list/contact"),
            () => <Duplicates book={book.id} canMerge={can("address/merge/contact")} />,
          ],
          ["sharing", "Sharing", !book.owner && may("authz/list/grant"), () => <Sharing book={book.id} />],
          ["details", t("ui.book.details"), can("address/update/book") || can("address/delete/book"), details],
        ]}
      />
    </>
  );
}

function InBook({ id, segments: [tab, contact] }: { id: string; segments: string[] }): VNode {
  const { may, link } = usePlace();
  return (
    <Loaded from={useGet<Book>(path`~/books/${id}`)}>
      {(book) => {
        const can = (address: string) => Boolean(book.owner) || may(address, `books/${id}`);
        if (contact) return <OneContact key={contact} book={book} can={can} id={contact} />;
        if (tab !== "import") return <OneBook book={book} can={can} tab={tab} />;
        const preview = [
          [t("ui.name"), (it) => it.full_name],
          ...contactColumns(),
          [t("ui.contact.birthday"), (it) => it.birthday],
        ] satisfies ReturnType<typeof contactColumns>;
        return (
          <>
            <Heading title={t("ui.import")} about={t("ui.import.contacts")} up={[book.name, link("books", id)]} />
            <Import
              target={path`~/books/${id}/import`}
              fields={importedFields}
              preview={preview}
              back={link("books", id)}
              hasDates
            />
          </>
        );
      }}
    </Loaded>
  );
}

function PhoneSync(): VNode {
  const { api, may, me, appearance } = usePlace();
  const setUp = (
    <Action
      label={t("ui.phone_sync.add")}
      fields={[{ name: "name", label: t("ui.name"), required: true }]}
      initial={{ name: t("ui.contact.phone") }}
      run={(values) => api.post("/v1/me/keys", { ...values, permissions: ["address/*/*"] })}
      result={(key: Schemas["NewKey"]) => (
        <ShownOnce
          facts={[
            [t("ui.phone_sync.server"), `${appearance.public_url}/dav/`],
            [t("username"), `${me.client}/${me.username}`],
            [t("password"), key.token],
          ]}
        />
      )}
    />
  );
  return (
    <Section
      title={t("ui.phone_sync")}
      about={t("ui.phone_sync.about")}
      when={may("authn/create/key")}
      actions={setUp}
    />
  );
}

function AllBooks({ isPersonal }: { isPersonal: boolean }): VNode {
  const { api, may, link } = usePlace();
  const target = isPersonal ? "/v1/me/books" : "~/books";
  const create = async (values: object) => go(link("books", (await api.post<Book>(target, values)).id));
  return (
    <>
      <Heading title={t("ui.books")}>
        <Action
          label={t("ui.book.add")}
          kind="primary"
          when={isPersonal || may("address/create/book", WHOLE_CLIENT)}
          fields={bookFields()}
          run={create}
        />
      </Heading>
      <List<Book>
        target={target}
        searchBy={isPersonal ? undefined : "q"}
        columns={[
          [t("ui.name"), (it) => <a href={link("books", it.id)}>{it.name}</a>],
          [t("ui.book.description"), (it) => it.description],
        ]}
        empty={t("ui.none")}
      />
      {isPersonal && <PhoneSync />}
    </>
  );
}

export function Books({
  segments: [id, ...rest],
  isPersonal = false,
}: {
  segments: string[];
  isPersonal?: boolean;
}): VNode {
  return (
    <Nested.Provider value={isPersonal}>
      {id ? <InBook key={id} id={id} segments={rest} /> : <AllBooks isPersonal={isPersonal} />}
    </Nested.Provider>
  );
}
