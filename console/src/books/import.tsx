// Importing a file. Each change of how it is read makes a dry run, until the preview looks right.

import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { withQuery } from "../api";
import { announceChange, useLoad } from "../load";
import { capitalized, count, size, t } from "../messages";
import { usePlace } from "../place";
import type { Schemas, Values } from "../types";
import { Controls, type Field } from "../ui/form";
import { check, choice } from "../ui/inputs";
import { type Column, Table } from "../ui/list";
import { Section } from "../ui/parts";
import { Problem } from "../ui/status";

type Report = Omit<Schemas["ContactImport"], "preview"> & { preview?: Values[] };

interface ImportProps {
  target: string;
  /** What the column of this title can be taken for. */
  fields: (title: string) => [value: string, label: string][];
  preview: Column<any>[];
  back: string;
  hasDates?: boolean;
}

const MAX_PROBLEMS_SHOWN = 200;

const CHARSETS: [string | undefined, string][] = [
  [undefined, "UTF-8"],
  ["windows-1252", "Windows-1252, Latin-1"],
  ["windows-1250", "Windows-1250"],
  ["windows-1251", "Windows-1251"],
  ["windows-1253", "Windows-1253"],
  ["windows-1254", "Windows-1254"],
  ["windows-1255", "Windows-1255"],
  ["windows-1256", "Windows-1256"],
  ["macintosh", "Mac Roman"],
  ["utf-16le", "UTF-16"],
  ["shift_jis", "Shift JIS"],
  ["gb18030", "GB 18030"],
  ["big5", "Big5"],
  ["euc-kr", "EUC-KR"],
];

function readingFields(hasDates?: boolean): Field[] {
  const date = (month: number, day: number) =>
    new Date(1980, month - 1, day).toLocaleDateString(document.documentElement.lang, { dateStyle: "long" });
  return [
    { name: "charset", label: t("ui.import.charset"), input: choice(CHARSETS), isHalf: true },
    {
      name: "date_order",
      label: t("ui.import.date_order"),
      input: choice([
        [undefined, ""],
        ["dmy", date(4, 12)],
        ["mdy", date(12, 4)],
      ]),
      isHalf: true,
      when: () => Boolean(hasDates),
    },
    { name: "no_header", label: t("ui.import.no_header"), input: check },
  ];
}

const totals = ({ created, updated, unchanged }: Report) => ({
  created: count(created),
  updated: count(updated),
  unchanged: count(unchanged),
});

/** The fields above take the place of a message's advice on parameters. */
const withoutParameters = (message: string): string =>
  capitalized(message.replace(/; [^;]*(date_order|charset)=.*/, "").replaceAll("`", ""));

function Problems({ report }: { report: Report }): VNode {
  const all = [...report.problems, ...(report.warnings ?? [])];
  return (
    <Section title={t("ui.import.problems", { count: count(all.length) })} when={all.length > 0}>
      <Table
        items={all.slice(0, MAX_PROBLEMS_SHOWN)}
        columns={[
          [t("ui.import.line"), (it) => it.line],
          [t("ui.import.problem"), (it) => withoutParameters(it.message)],
        ]}
      />
    </Section>
  );
}

function Progress({ share }: { share: number }): VNode {
  const label = t(share < 1 ? "ui.import.sending" : "ui.import.reading");
  return (
    <p class="usage" role="status">
      {share < 1 ? <progress key="sending" value={share} aria-label={label} /> : <progress aria-label={label} />}{" "}
      {label}
    </p>
  );
}

function Chosen({ file, target, fields, preview, back, hasDates }: ImportProps & { file: File }): VNode {
  const { api } = usePlace();
  const [reading, setReading] = useState<Values>({});
  /** By `#1`, `#2` and so on. */
  const [mapping, setMapping] = useState<Values>({});
  const [share, setShare] = useState(0);
  const [run, setRun] = useState<{ isBusy?: boolean; report?: Report; error?: unknown }>({});
  const url = withQuery(target, {
    ...reading,
    column: Object.entries(mapping).map(([column, field]) => `${column}=${field ?? ""}`),
  });
  const send = (to: string) => (setShare(0), api.upload<Report>(to, file, setShare));
  const trial = useLoad(url, () => send(withQuery(url, { dry_run: true })), { followsWrites: false });
  // They stay when a mapping is refused, so that it can be mended.
  const [known] = useState({ columns: [] as Schemas["MappedColumn"][] });
  known.columns = trial.data?.columns ?? known.columns;

  async function store() {
    setRun({ isBusy: true });
    setRun(
      await send(url).then(
        (report) => ({ report }),
        (error: unknown) => ({ error }),
      ),
    );
    announceChange();
  }

  if (run.report) {
    return (
      <>
        <p role="status">{t("ui.import.did", totals(run.report))}</p>
        <a class="button primary" href={back}>
          {t("passkeys.back")}
        </a>
        <Problems report={run.report} />
      </>
    );
  }
  const isBusy = trial.isBusy || run.isBusy;
  const columns = known.columns.map(({ title }, at): Field => ({
    name: `#${at + 1}`,
    label: title || t("ui.import.column", { number: at + 1 }),
    input: choice([[undefined, t("ui.import.left_out")], ...fields(title)]),
    isHalf: true,
  }));
  const mapped = {
    ...Object.fromEntries(known.columns.map(({ field }, at) => [`#${at + 1}`, field ?? undefined])),
    ...mapping,
  };
  const remap = (next: Values) =>
    setMapping(
      Object.fromEntries(Object.entries(next).filter(([name, field]) => name in mapping || field !== mapped[name])),
    );
  return (
    <>
      <Controls fields={readingFields(hasDates)} values={reading} set={setReading} />
      <Section title={t("ui.import.columns")} when={columns.length > 0}>
        <div class="columns">
          <Controls fields={columns} values={mapped} set={remap} />
        </div>
      </Section>
      <Section
        title={t("ui.import.preview")}
        actions={
          <button class="primary" disabled={isBusy || !trial.data} onClick={store}>
            {t("ui.import")}
          </button>
        }
      >
        {isBusy ? (
          <Progress share={share} />
        ) : (
          trial.data && <p role="status">{t("ui.import.would", totals(trial.data))}</p>
        )}
        {!isBusy && (trial.error ?? run.error) !== undefined && <Problem error={trial.error ?? run.error} />}
        {trial.data?.preview?.length ? <Table items={trial.data.preview} columns={preview} /> : null}
      </Section>
      {trial.data && <Problems report={trial.data} />}
    </>
  );
}

export function Import(props: ImportProps): VNode {
  const [{ file, round }, setChoice] = useState<{ file?: File; round: number }>({ round: 0 });
  const choose = (files?: FileList | null) => files?.[0] && setChoice({ file: files[0], round: round + 1 });
  return (
    <>
      <label
        class="drop"
        onDragOver={(it) => it.preventDefault()}
        onDrop={(it) => (it.preventDefault(), choose(it.dataTransfer?.files))}
      >
        {file && (
          <strong>
            {file.name}, {size(file.size)}
          </strong>
        )}
        {t("ui.import.drop")}
        <input type="file" onChange={({ currentTarget: input }) => (choose(input.files), (input.value = ""))} />
      </label>
      {file && <Chosen key={round} file={file} {...props} />}
    </>
  );
}
