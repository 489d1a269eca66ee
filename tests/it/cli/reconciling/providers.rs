//! The providers' own files. Each has the same sale: `pay-1` and `pay-2` of 50.00 CNY, and 10.00 of the second refunded.

use std::io::{Cursor, Write};

use rust_xlsxwriter::Workbook;
use zip::write::{SimpleFileOptions, ZipWriter};

use super::*;

const STRIPE: &str = include_str!("stripe-payments.csv");
const PAYPAL: &str = include_str!("paypal.csv");
const ADYEN: &str = include_str!("adyen.csv");
const ALIPAY: &str = include_str!("alipay-trade.csv");
const WECHAT: &str = include_str!("wechat-all.csv");

/// Chinese text, as Alipay saves it.
fn gbk(text: &str) -> Vec<u8> {
    encoding_rs::GBK.encode(&text.replace('\n', "\r\n")).0.into()
}

/// Every layout that has both payments and refunds, with its name.
fn downloads() -> Vec<(&'static str, Vec<u8>)> {
    vec![
        ("Stripe's payments export", STRIPE.into()),
        ("Stripe's balance report", include_str!("stripe-balance.csv").into()),
        ("PayPal's activity download", format!("\u{feff}{PAYPAL}").into()),
        ("Adyen's settlement details report", ADYEN.into()),
        ("Alipay's trade bill", gbk(ALIPAY)),
        ("Alipay's account bill", gbk(include_str!("alipay-account.csv"))),
        ("WeChat Pay's bill", format!("\u{feff}{}", WECHAT.replace('\n', "\r\n")).into()),
    ]
}

/// The sale, and its second order, of which nothing is refunded yet.
pub async fn two_orders() -> (Sale, Home, Hold) {
    let (sale, home) = auditor(&Stack::start().await, "CNY", 5_000).await;
    paid(&sale, "pay-1").await;
    let second = paid(&sale, "pay-2").await;
    (sale, home, second)
}

async fn two_orders_and_a_refund() -> (Sale, Home) {
    let (sale, home, second) = two_orders().await;
    sale.refund(&second, "back-2").lines(&[]).with("amount", 1_000).await.ok();
    (sale, home)
}

#[tokio::test]
async fn each_providers_file_agrees_as_it_was_downloaded() {
    let (sale, home) = two_orders_and_a_refund().await;
    for (layout, file) in downloads() {
        let verdict = verdict(&home, file, "").await;
        assert_eq!((&verdict["layout"], &verdict["findings"]), (&json!(layout), &json!([])));
        assert_eq!(verdict["checked"], json!(["payments", "refunds", "currencies", "statuses"]), "{layout}");
    }
    assert_eq!(findings(&home, STRIPE, "--ref-column id --amount-column Amount").await, [""; 0]);
    sale.audit().await;
}

#[tokio::test]
async fn a_refund_that_only_the_provider_knows_is_one_finding() {
    let (sale, home, _) = two_orders().await;
    for (layout, file) in downloads() {
        assert_eq!(findings(&home, file, "").await, ["amount_differs pay-2 4000 5000"], "{layout}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_refund_that_the_provider_never_made_is_a_finding() {
    let (sale, home) = two_orders_and_a_refund().await;
    for file in [
        STRIPE.replace("50.00,10.00", "50.00,0.00").replace("Partially Refunded", "Paid"),
        PAYPAL.replace(r#""Payment Refund","Completed""#, r#""Payment Refund","Failed""#),
        WECHAT.replace("PROCESSING", "FAIL"),
        format!("{ADYEN}Trail,TrailWeb,pay-2,shop-2,cup,,GMT,RefundedReversed,REF0001,CNY,,10.00\n"),
    ] {
        assert_eq!(findings(&home, &file, "").await, ["amount_differs pay-2 5000 4000"], "{file}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_payment_that_failed_or_was_charged_back_is_not_money() {
    let (sale, home) = two_orders_and_a_refund().await;
    for file in [
        STRIPE.replace("unavailable,,", "unavailable,50.00,lost"),
        format!("{ADYEN}Trail,TrailWeb,pay-1,shop-1,mc,,GMT,Chargeback,CB0001,CNY,50.00,\n"),
        format!("{PAYPAL},,,,Chargeback,Completed,CNY,-50.00,,,case-1,,pay-1,,,,,Debit\n"),
    ] {
        assert_eq!(findings(&home, &file, "").await, ["amount_differs pay-1 0 5000"], "{file}");
    }
    paid(&sale, "pay-3").await;
    for file in [STRIPE, PAYPAL, &STRIPE.replace("Failed", "Paid"), &PAYPAL.replace("Memo", "Credit")] {
        assert_eq!(findings(&home, file, "").await, ["order_with_no_payment pay-3 0 5000"], "{file}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_payment_marked_as_gone_back_is_a_finding_unless_the_orders_know() {
    let (sale, home, second) = two_orders().await;
    let file = |status: &str| {
        format!(
            "Transaction ID,Type,Status,Currency,Gross,Reference Txn ID\npay-1,Website Payment,Completed,CNY,50.00,\n\
             pay-2,Website Payment,{status},CNY,50.00,\n"
        )
    };
    let with_its_row = file("Refunded") + "back,Payment Refund,Completed,CNY,-50.00,pay-2\n";
    let wholly = [file("Refunded"), file("Reversed"), with_its_row];
    for file in &wholly {
        assert_eq!(findings(&home, file, "").await, ["amount_differs pay-2 0 5000"], "{file}");
    }
    let partly = verdict(&home, file("Partially Refunded"), "").await["findings"].to_string();
    assert!(partly.contains("marked as partly refunded, and no row for that refund"), "{partly}");

    sale.refund(&second, "back-2").with("restock", true).await.ok();
    for file in &wholly {
        assert_eq!(findings(&home, file, "").await, [""; 0], "{file}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_dispute_with_no_outcome_gets_no_verdict() {
    let (sale, home, _) = two_orders().await;
    let file = |header: &str, values: &str| {
        format!(
            "id,Amount,Amount Refunded,Currency,Status,{header}\npay-1,50,0,cny,Paid\npay-2,50,0,cny,Paid,{values}\n"
        )
    };
    for (header, values, column) in [
        ("Disputed Amount", "50.00", "Disputed Amount"),
        ("Disputed Amount,Dispute Status", "50.00,", "Disputed Amount"),
        ("Dispute Reason", "fraudulent", "Dispute Reason"),
    ] {
        home.write("payments.csv", file(header, values));
        home.shell(RECONCILE).await.fails(2, &format!("--ignore-column {column:?}"));
    }
    for (header, values) in [("Disputed Amount", "0.00"), ("Disputed Amount,Dispute Status", "50.00,won")] {
        assert_eq!(findings(&home, file(header, values), "").await, [""; 0], "{header}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_transfer_under_an_orders_ref_moves_its_money_and_a_fee_does_not() {
    let (sale, home) = two_orders_and_a_refund().await;
    let adyen = |kind: &str| format!("{ADYEN}Trail,TrailWeb,pay-1,,,,GMT,{kind},,CNY,50.00,\n");
    let plain = |row: &str| format!("payment_ref,amount,type\npay-2,50,sale\npay-2,-10,refund\npay-1,50,sale\n{row}\n");
    let hold = format!("{PAYPAL},,,,Payment Hold,Completed,CNY,-50.00,,,hold-1,,pay-1,,,,,Debit\n");
    let stripe =
        format!("{}txn_f,,,cny,-50.00,,,other_adjustment,adj_a,,,,pay-1,,\n", include_str!("stripe-balance.csv"));
    for file in [&adyen("ManualCorrected"), &plain("pay-1,-50,payout"), &hold, &stripe] {
        assert_eq!(findings(&home, file, "").await, ["amount_differs pay-1 0 5000"], "{file}");
    }
    let released = format!("{hold},,,,Payment Release,Completed,CNY,50.00,,,hold-2,,pay-1,,,,,Credit\n");
    for file in [adyen("Fee"), plain("pay-1,-1,fee\npay-1,-50,failed\nbank-1,-90,payout"), released] {
        assert_eq!(findings(&home, &file, "").await, [""; 0], "{file}");
    }
    let only_a_payout = plain("").replace("pay-1,50,sale", "pay-1,50,payout");
    assert_eq!(findings(&home, only_a_payout, "").await, ["order_with_no_payment pay-1 5000 5000"]);
    sale.audit().await;
}

#[tokio::test]
async fn the_right_amount_in_another_currency_never_agrees() {
    let (sale, home) = two_orders_and_a_refund().await;
    let expected = [
        "paid_with_no_order pay-1 5000 0",
        "paid_with_no_order pay-2 4000 0",
        "order_with_no_payment pay-1 0 5000",
        "order_with_no_payment pay-2 0 4000",
    ];
    for file in [ADYEN, PAYPAL, WECHAT] {
        assert_eq!(findings(&home, file.replace("CNY", "SEK"), "").await, expected, "{file}");
    }
    for file in [
        "payment_ref,amount,Gross Currency\npay-1,50,SEK\npay-2,40,SEK\n",
        "payment_ref,amount,currency,Gross Currency\npay-1,50,CNY,SEK\npay-2,40,CNY,SEK\n",
        &STRIPE.replace("type (metadata)", "Gross Currency").replace("drop", "SEK"),
    ] {
        home.write("payments.csv", file);
        home.shell(RECONCILE).await.fails(2, r#"CNY, not "SEK" as column "Gross Currency" says"#);
    }
    sale.audit().await;
}

#[tokio::test]
async fn the_verdict_says_what_a_bill_left_unchecked() {
    let (sale, home) = two_orders_and_a_refund().await;
    home.write("payments.csv", include_str!("wechat-success.csv"));
    let said = home.shell(RECONCILE).await.ok();
    assert!(said.starts_with("the payments and the orders agree\n"), "{said}");
    assert!(said.contains("not checked:\n  refunds: the file lists none\n"), "{said}");

    let refunds = include_str!("wechat-refund.csv");
    home.write("payments.csv", refunds);
    let said = home.shell(RECONCILE).await.ok();
    assert!(said.starts_with("the refunds and the orders agree\n"), "{said}");
    assert!(said.contains("not checked:\n  payments: the file lists only refunds\n"), "{said}");
    assert_eq!(findings(&home, refunds.replace("`10.00", "`12.00"), "").await, ["amount_differs pay-2 -1200 4000"]);

    let gaps = verdict(&home, ADYEN, "").await["not_checked"].to_string();
    assert!(gaps.contains(r#"1 row with \"MerchantPayout\" in \"Type\""#), "{gaps}");
    sale.audit().await;
}

#[tokio::test]
async fn a_providers_file_with_an_unknown_value_or_a_missing_row_gets_no_verdict() {
    let (sale, home) = two_orders_and_a_refund().await;
    let without_refund = |file: &str| String::from_iter(file.split_inclusive('\n').filter(|it| !it.contains("back-2")));
    for (file, cause) in [
        (ADYEN.replace("Refunded", "Teleported"), r#"row 5: it is unclear what "Teleported" in column "Type""#),
        (WECHAT.replace("PROCESSING", "CHANGE"), r#"--meaning "退款状态:CHANGE=paid""#),
        (without_refund(ALIPAY), "counts 3 rows, but it has 2"),
        (without_refund(WECHAT), "counts 3 rows, but it has 2"),
        ("currency,gross,reporting_category\ncny,50.00,charge\n".to_owned(), "none of the columns [\"charge_id\""),
    ] {
        home.write("payments.csv", file);
        home.shell(RECONCILE).await.fails(2, cause);
    }
    assert_eq!(
        findings(&home, ADYEN.replace("Refunded", "Teleported"), "--meaning type:teleported=refund").await,
        [""; 0]
    );
    sale.audit().await;
}

/// A cover sheet, and then the file's rows some times over, with numbers as numbers.
fn workbook(file: &str, copies: usize) -> Vec<u8> {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "March").unwrap();
    for _ in 0..copies {
        let sheet = workbook.add_worksheet();
        let mut reader = csv::ReaderBuilder::new();
        let records = reader.has_headers(false).flexible(true).from_reader(file.as_bytes()).into_records();
        for (row, record) in (2..).zip(records) {
            for (column, text) in (1..).zip(&record.unwrap()) {
                match text.parse::<f64>() {
                    Ok(number) => sheet.write(row, column, number).unwrap(),
                    Err(_) => sheet.write(row, column, text).unwrap(),
                };
            }
        }
    }
    workbook.save_to_buffer().unwrap()
}

#[tokio::test]
async fn a_workbook_or_an_archive_reads_like_the_csv_file() {
    let (sale, home) = two_orders_and_a_refund().await;
    let computed = "payment_ref,amount\npay-1,49.99999999999999\npay-2,40.000000000000007\n";
    for file in [STRIPE, PAYPAL, ADYEN, ALIPAY, WECHAT, computed] {
        assert_eq!(findings(&home, workbook(file, 1), "").await, [""; 0], "{file}");
    }
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in
        [("业务明细(汇总).csv", "#支付宝业务汇总查询\n门店编号,订单金额（元）\n合计,90.00\n"), ("业务明细.csv", ALIPAY)]
    {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(&gbk(text)).unwrap();
    }
    assert_eq!(findings(&home, archive.finish().unwrap().into_inner(), "").await, [""; 0]);

    for (file, cause) in [
        (workbook(ADYEN, 2), "has several tables"),
        (workbook("payment_ref,amount\npay-1,50.001\n", 1), "row 4: \"50.0010\" has more decimals"),
        (workbook("payment_ref,amount\n420000170220270302000000011,50\n", 1), "a spreadsheet has changed"),
    ] {
        home.write("payments.csv", file);
        home.shell(RECONCILE).await.fails(2, cause);
    }

    let mut home = home;
    home.set("DOORBUSTER_KEY", &sale.node.keys.admin);
    home.write("list.xlsx", workbook("buyer\n\"Lin, Mei\"\n13800000000\n", 1));
    home.shell("doorbuster block $SALE list.xlsx").await.ok();
    assert_eq!(sale.events_of_type("blocked").await[0]["data"]["buyers"], json!(["13800000000", "Lin, Mei"]));
    sale.audit().await;
}

#[tokio::test]
async fn one_bill_covers_several_activities_in_several_currencies() {
    let (sale, mut home) = two_orders_and_a_refund().await;
    let (other, _) = auditor(&sale.stack, "JPY", 1_200).await;
    paid(&other, "pay-9").await;
    let bill = format!("{ADYEN}Trail,TrailWeb,pay-9,shop-9,jcb,,GMT,Settled,CAP0009,JPY,,1200\n");
    assert_eq!(findings(&home, &bill, "").await, ["paid_with_no_order pay-9 1200 0"]);
    let gaps = verdict(&home, &bill, "--other-sales").await["not_checked"].to_string();
    assert!(gaps.contains("1 row under refs that no order has"), "{gaps}");

    home.set("SALE", "CNY JPY CNY");
    let verdict = verdict(&home, &bill, "").await;
    assert_eq!([&verdict["ok"], &verdict["orders"]], [&json!(true), &json!(3)]);
    assert_eq!([&verdict["activity"], &verdict["activities"][1]["currency"]], ["CNY", "JPY"]);
    assert_eq!(findings(&home, ADYEN, "--other-sales").await, ["order_with_no_payment pay-9 0 1200"]);
    sale.audit().await;
}
