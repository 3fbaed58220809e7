// What marketing staff do, with a key that opens only their own account's campaigns. openpyxl writes
// their workbooks and reads the results.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { go, scratch, serve, simulate } from "./service.js";
import { MARKUP, assertNoMarkup, assertUsable, figure, open, press, sees } from "./support.js";

/** @import { TestContext } from "node:test" */

const KEY = "0123456789abcdef0123456789abcdef";
const SETTINGS = `
  [account.fresh]
  signature = "【生鲜】"
  daily_parts = 100
  [[api_key]]
  name = "fresh"
  key = "${KEY}"
  scopes = ["campaigns"]
  [[api_key]]
  name = "shop"
  key = "${KEY}-shop"
  scopes = ["send"]`;

/**
 * @param {string} script
 * @param {string[]} args
 */
function python(script, ...args) {
  return execFileSync("/usr/bin/python3", ["-c", `import json, openpyxl, sys\n${script}`, ...args], { encoding: "utf8" });
}

/**
 * @param {string} path
 * @param {Record<string, (string | number | null)[][]>} sheets
 */
function writeWorkbook(path, sheets) {
  python(`
book = openpyxl.Workbook()
book.remove(book.active)
for name, rows in json.loads(sys.argv[2]).items():
    sheet = book.create_sheet(name)
    for row in rows:
        sheet.append(row)
    for row in sheet:
        for cell in row:
            if cell.data_type == "f":
                cell.data_type = "s"
book.save(sys.argv[1])`, path, JSON.stringify(sheets));
  return path;
}

/**
 * Fails if a cell is a formula.
 * @param {string} path
 * @returns {(string | number | null)[][]}
 */
function readWorkbook(path) {
  return JSON.parse(python(`
sheet = openpyxl.load_workbook(sys.argv[1]).active
assert all(cell.data_type != "f" for row in sheet for cell in row)
print(json.dumps(list(sheet.values), default=lambda time: time.isoformat()))`, path));
}

/**
 * @param {TestContext} t
 * @param {string} locale
 */
async function unlock(t, locale) {
  const log = join(scratch, `${t.name}.jsonl`);
  const service = await serve(t, await simulate(t, ["--log", log]), SETTINGS);
  const page = await open(t, service.url, { locale, timezoneId: "Asia/Shanghai" });
  /** @type {() => string[]} */
  const sent = () => readFileSync(log, "utf8").trim().split("\n").filter(Boolean);
  const enter = async (/** @type {string} */ key) => {
    await page.locator("[name=key]").fill(key);
    await page.keyboard.press("Enter");
  };
  return { ...service, page, sent, enter };
}

test("a Chinese workbook goes from its upload to its result, in Chinese", async (t) => {
  const { page, folder, sent, enter } = await unlock(t, "zh-CN");
  await enter(`${KEY}-wrong`);
  await sees(page, "密钥不正确。");
  await enter(`${KEY}-shop`);
  await page.getByText("这个密钥没有").waitFor();
  await enter(KEY);
  await page.getByRole("link", { name: "新建活动" }).click();
  assert.deepEqual(await page.getByRole("navigation").getByRole("link").allTextContents(), ["群发活动", "退订名单", "用量"]);

  await page.getByLabel("号码文件").setInputFiles(writeWorkbook(join(folder, "会员名单.xlsx"), {
    去年: [["手机号"], ["13700137000"]],
    今年: [
      ["2026 年会员名单"],
      ["姓名", "会员电话", "备注"],
      ["张三", "138 0013 8001", '=HYPERLINK("x")'],
      ["李四", 1380013, MARKUP],
      [null, 13800138003, "无姓名"],
      ["王五", 13800138004, null],
      ["张三", "+86 13800138001", "重复"],
    ],
  }));
  await page.getByText("里都有号码：请选择一个").waitFor();
  await page.getByLabel("工作表").selectOption("今年");
  await page.getByText("请选择号码所在列").waitFor();
  await page.getByLabel("号码所在列").selectOption("会员电话");
  await page.getByText("请填写短信内容").waitFor();
  await press(page, "{姓名}");
  await page.keyboard.insertText("，您的积分即将到期");
  await page.getByLabel("重复的号码只发一次").check();
  await figure(page, "将发送的短信", "2");
  await figure(page, "计费条数", "2");
  await figure(page, "剩余配额", "100");
  await page.getByText("【生鲜】张三，您的积分即将到期").waitFor();
  const causes = ["号码：位数不符合 CN 的手机号；境外号码需以 + 开头", "姓名：缺少内容或为空", "号码与第 3 行重复"];
  for (const cause of causes) await sees(page, cause);
  await assertNoMarkup(page);
  await assertUsable(page);

  await press(page, "发送测试短信");
  await page.getByRole("dialog").getByLabel("接收号码").fill("13900139000");
  await press(page, "发送");
  await sees(page, "发给 13900139000 的测试短信已排队。");

  await press(page, "发送活动");
  await page.getByLabel("发送时间").fill("2020-01-01T09:00");
  await press(page, "发送 2 条短信");
  await sees(page, "这个时间已经过去了");
  await page.getByLabel("发送时间").fill("");
  const [start] = await Promise.all([page.waitForRequest("**/start"), press(page, "发送 2 条短信")]);
  await page.getByRole("link", { name: "查看进度" }).click();
  // As after a lost answer.
  const headers = { "Authorization": `Bearer ${KEY}`, "Content-Type": "application/json" };
  assert.equal((await fetch(start.url(), { method: "POST", headers, body: '{"check": 4}' })).status, 200);
  await page.getByText(/^已送达\s*2$/).waitFor();
  await assertUsable(page);

  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "下载结果")]);
  assert.equal(download.suggestedFilename(), "会员名单.xlsx");
  await download.saveAs(join(folder, "result.xlsx"));
  const rows = readWorkbook(join(folder, "result.xlsx"));
  assert.deepEqual(rows.map((row) => row.slice(0, 5)), [
    ["姓名", "会员电话", "备注", "状态", "原因"],
    ["张三", "138 0013 8001", '=HYPERLINK("x")', "已送达", null],
    ["李四", "1380013", MARKUP, "未发送", causes[0]],
    [null, "13800138003", "无姓名", "未发送", causes[1]],
    ["王五", "13800138004", null, "已送达", null],
    ["张三", "+86 13800138001", "重复", "未发送", causes[2]],
  ]);
  assert.ok(Math.abs(Date.parse(`${rows[1][5]}+08:00`) - Date.now()) < 1_800_000, `sent at ${rows[1][5]}`);
  assert.deepEqual(sent().map((line) => /1[38]\d{9}(?=")/.exec(line)?.[0]).sort(), ["13800138001", "13800138004", "13900139000"]);

  await go(page, "用量");
  await figure(page, "今日配额", "3 / 100");
  await assertUsable(page);
});

test("a CSV file of several pieces is refused over the quota, and a small one is scheduled and moved", async (t) => {
  const { page, folder, enter } = await unlock(t, "en-US");
  await enter(KEY);
  const upload = async (/** @type {string} */ name, /** @type {Buffer | string} */ contents) => {
    writeFileSync(join(folder, name), contents);
    await go(page, "Campaigns");
    await page.getByRole("link", { name: "New campaign" }).click();
    await page.getByLabel("List of recipients").setInputFiles(join(folder, name));
  };
  const rows = Array.from({ length: 300 }, (_, row) => `${13800138000 + row},Sale,${"x".repeat(8000)}\n`);
  await upload("large.csv", `to,text,note\n${rows.join("")}`);
  await figure(page, "Messages to send", "300");
  await sees(page, "The quota has no room for this file.");
  assert.equal(await page.getByRole("button", { name: "Send the campaign" }).count(), 0);

  await upload("small.csv", Buffer.from("to,text\n13800138000,\xc4\xe3\xba\xc3\n", "latin1"));
  await page.getByText("Choose the file's encoding").waitFor();
  await page.getByLabel("Encoding of a CSV file").selectOption("gb18030");
  await page.getByText("你好").waitFor();
  await press(page, "Send the campaign");
  await page.getByLabel("Send at").fill("2099-01-01T09:00");
  await press(page, "Send 1 message");
  await page.getByRole("link", { name: "Follow it" }).click();
  await page.getByText("Scheduled for 2099-01-01 09:00:00").waitFor();
  await press(page, "Reschedule");
  await page.getByLabel("Send at").fill("2099-02-02T10:30");
  await press(page, "Move them");
  await page.getByText("Scheduled for 2099-02-02 10:30:00").waitFor();

  await upload("small.csv", "to,text\n13800138001,Again\n");
  await sees(page, "there is a campaign of this name: choose another");
});

test("opt-outs are added, found and removed", async (t) => {
  const { page, enter, run } = await unlock(t, "en-US");
  run("optout", "add", "13700137000");
  await enter(KEY);
  await go(page, "Opt-outs");
  await sees(page, "All accounts");
  await press(page, "Add numbers");
  await page.getByRole("textbox", { name: "Numbers" }).fill("138 0013 8000\n\n13900139000\n");
  await press(page, "Add");
  await sees(page, "Added: 2.");
  await sees(page, "8613900139000");
  assert.equal(await page.getByRole("button", { name: "Remove" }).count(), 2);
  await assertUsable(page);
  await page.getByRole("searchbox").fill("13800138000");
  await page.keyboard.press("Enter");
  await page.getByText("8613900139000").waitFor({ state: "detached" });
  await press(page, "Remove");
  await press(page, "Take it off");
  await sees(page, "That number is not on the list");
});
