//! What finance needs with no shell: orders as a workbook, and a payment file checked on the node.

use std::io::Read;

use calamine::{Data, Reader, Xlsx};
use serde_json::json;

use crate::support::*;

const LONG_NUMBER: &str = "0012345678901234567890";

#[tokio::test]
async fn a_workbook_has_money_local_times_and_text_for_the_chosen_days() {
    let sale = Sale::with(9, json!({"currency": "KWD"})).await;
    let hold = sale.reserve(LONG_NUMBER).await.held();
    sale.confirm(&hold, "=1+1").await.ok();
    sale.refund(&hold, "re-1").with("lines", json!([])).with("amount", 125).await.ok();
    sale.reserve("bob").await.held();
    sale.audit().await;
    // In Shanghai, the first is paid just after midnight on 2 March, and the second is made just before.
    let move_them = "UPDATE doorbuster.orders SET created_at = '2027-03-01 15:59:59Z',
        paid_at = CASE WHEN paid_at IS NOT NULL THEN '2027-03-01 16:00:00Z'::timestamptz END";
    sale.database.execute(move_them).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("day.XLSX");
    let days = ["--from", "2027-03-02", "--to", "2027-03-02", "--time-zone", "Asia/Shanghai"];

    let saved = sale.node.command(&[&["orders", "drop", "-o", path.to_str().unwrap()], &days[..]].concat()).await;

    assert!(saved.status.success(), "{saved:?}");
    let mut book: Xlsx<_> = calamine::open_workbook(&path).unwrap();
    let sheet = book.worksheet_range("Orders").unwrap();
    let [header, row] = &Vec::from_iter(sheet.rows())[..] else { panic!("{sheet:?}") };
    let cell = |name: &str| &row[header.iter().position(|it| it == name).unwrap()];
    assert_eq!([cell("buyer"), cell("payment_ref")], [LONG_NUMBER, "=1+1"]);
    assert_eq!([cell("total"), cell("refunded")], [&Data::Float(0.5), &Data::Float(0.125)]);
    let Data::DateTime(paid) = cell("paid_at (Asia/Shanghai)") else { panic!("{row:?}") };
    assert_eq!(paid.to_ymd_hms_milli(), (2027, 3, 2, 0, 0, 0, 0));
    assert!(book.worksheet_formula("Orders").unwrap().is_empty());
    let mut styles = String::new();
    let mut parts = zip::ZipArchive::new(std::fs::File::open(&path).unwrap()).unwrap();
    parts.by_name("xl/styles.xml").unwrap().read_to_string(&mut styles).unwrap();
    assert!(styles.contains("#,##0.000"), "{styles}");

    let orders = |query: &str| sale.node.auditor().get(&format!("/v1/orders?{query}"));
    let before = orders("to=2027-03-01&time_zone=asia/shanghai").await.ok();
    assert_eq!((before["orders"].as_array().unwrap().len(), &before["orders"][0]["buyer"]), (1, &json!("bob")));
    orders("time_zone=Beijing").await.invalid("IANA");
    orders("from=2027-03-02&to=2027-03-01").await.invalid("before");
    orders("from=1/3/2027").await.invalid("from");
}

#[tokio::test]
async fn an_uploaded_file_gets_the_verdict_that_the_command_gives() {
    let sale = Sale::with_stock(9).await;
    for (buyer, payment_ref) in [("ann", "pay-1"), ("bob", "pay-2")] {
        sale.confirm(&sale.reserve(buyer).await.held(), payment_ref).await.ok();
    }
    sale.admin("/close", json!({})).await.ok();
    sale.node.admin().post("/v1/erasures", json!({"buyer": "ann"})).await.ok();
    let text = "\u{feff}Beleg;amount\r\npay-1;5,00\r\npay-2;5,00\r\npay-3;5,00\r\n";
    let upload = |query: &str| sale.node.auditor().post(&format!("/v1/reconciliations?{query}"), json!({})).raw(text);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();

    let verdict = upload("activities=drop&ref_column=Beleg").await.ok();

    assert_eq!(
        (verdict["findings"].as_array().unwrap().len(), &verdict["findings"][0]["payment_ref"]),
        (1, &json!("pay-3"))
    );
    let command = ["reconcile", "drop", file.path().to_str().unwrap(), "--ref-column", "Beleg", "--json"];
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&sale.node.command(&command).await.stdout).unwrap(),
        verdict
    );
    assert_eq!(upload("activities=drop&ref_column=Beleg&other_sales=true").await.ok()["ok"], true);
    upload("activities=drop").await.invalid("--ref-column");
    upload("activities=drop&amounts=cents").await.invalid("cents");
    upload("ref_column=Beleg").await.invalid("activities");
    upload("activities=nothing&ref_column=Beleg").await.refused("not_found");
    upload("activities=drop").by(sale.node.buyer("ann")).await.refused("forbidden");
}
