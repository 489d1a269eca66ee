//! `doorbuster codes`: files as people save them, large imports, and looking a code up.

use serde_json::{Value, json};

use super::admin_shell;
use crate::support::*;

const IMPORT: &str = "doorbuster codes import drop shoe codes.csv";

async fn coupons() -> (Sale, Home) {
    let items = json!([{"id": ITEM, "price": 500, "stock": 0, "codes": "imported"}]);
    let sale = Sale::with(0, json!({"items": items, "limit_per_buyer": null})).await;
    let home = admin_shell(&sale);
    (sale, home)
}

#[tokio::test]
async fn codes_are_the_same_however_their_file_was_saved_and_each_can_be_looked_up() {
    let (sale, home) = coupons().await;
    home.write("codes.csv", "00710001\n00/7?#%2\n12E45678\n00710001\n");
    assert_eq!(home.shell(IMPORT).await.ok(), "listed: 3; repeated rows: 1; added: 3; already there: 0\n");

    let mut workbook = rust_xlsxwriter::Workbook::new();
    workbook.add_worksheet().write_column(0, 0, ["Code", "00710001", "00/7?#%2", "12E45678"]).unwrap();
    let utf16 = "\u{feff}00710001\r\n00/7?#%2\r\n12E45678".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (file, flags) in [
        (workbook.save_to_buffer().unwrap(), ""),
        (utf16, ""),
        ("\n 00710001 \n\n00/7?#%2\n12E45678\n\n".into(), ""),
        ("00/7?#%2\n00710001\n12E45678\n".into(), "--no-header"),
        ("Spring coupons\n\nNo;Coupon Code\n1;=\"00710001\"\n2;\"00/7?#%2\"\n3;'12E45678\n".into(), ""),
        ("Gutschein,Wert\n00710001,5\n00/7?#%2,5\n12E45678,5\n".into(), "--column gutschein"),
    ] {
        home.write("codes.csv", file);
        assert_eq!(home.shell(&format!("{IMPORT} {flags}")).await.ok(), "listed: 3; added: 0; already there: 3\n");
    }

    home.shell("doorbuster codes show drop 00710001").await.fails(1, "no order has this code");
    let hold = sale.reserve("ann").lines(&[(ITEM, 3)]).await.held();
    let order = sale.confirm(&hold, "p-1").await.ok();
    assert_eq!(order["lines"][0]["codes"], json!(["00710001", "00/7?#%2", "12E45678"]));
    let shown = home.shell("doorbuster codes show drop '00/7?#%2'").await.ok();
    assert_eq!(shown, format!("status  valid\nitem    shoe\norder   {}\nbuyer   ann\n", hold.id));
    sale.refund(&hold, "r-1").with("restock", false).await.ok();
    home.shell("doorbuster codes show drop 00710001 --json >void.json").await.fails(1, "void");
    let void: Value = serde_json::from_str(&home.shell("cat void.json").await.ok()).unwrap();
    assert_eq!([&void["status"], &void["order"]["buyer"]], ["void", "ann"]);
    assert!(!sale.node.log().contains("00710001"));
    sale.audit().await;
}

#[tokio::test]
async fn a_doubtful_file_is_refused_by_its_row_with_no_code_in_the_message() {
    let (sale, home) = coupons().await;
    let long = format!("code\n{}\n", "777".repeat(100));
    for (file, cause) in [
        (
            "code\nA777\n1.2E+11\n",
            "row 3: it looks like a code that a spreadsheet has turned into a number, such as 1.2E+11",
        ),
        ("code\n1,777E+11\n", "row 2: it looks like a code that a spreadsheet"),
        ("code\n777 777 777\n", "row 2: it looks like a code that a spreadsheet"),
        ("code\n777456789012345000\n", "row 2: it looks like a code that a spreadsheet"),
        ("code\n77712345\n777123\n", "row 3: the code has fewer digits"),
        ("Gutschein\nA777-0001\nA777-0002\n", "its first line may not be a code"),
        ("Batch-2\nA777001\nA777002\n", "its first line may not be a code"),
        ("A777\ncode\nB777\n", "row 1: it may be a code, but is above the header"),
        ("code\nA777\ncode\nB777\n", "both look like the header"),
        ("code\nA777,B777\n", "row 2: it has more cells"),
        ("code,value\nA777,5\n,5\n", "row 3: the code must not be empty"),
        ("code\n\"A777\nB777\n", "never closed"),
        (&long, "row 2: the code must be at most 255 bytes"),
        ("code\n", "lists no codes"),
    ] {
        home.write("codes.csv", file);
        let ran = home.shell(IMPORT).await;
        ran.fails(2, cause);
        assert!(!ran.stderr().contains("777"), "{}", ran.stderr());
    }
    home.write("codes.csv", "code\n777 777 777\n");
    home.shell(&format!("{IMPORT} --as-is --phase noon")).await.fails(1, "no phase noon");
    assert_eq!(sale.events().await.len(), 1);
    assert!(home.shell(&format!("{IMPORT} --as-is")).await.ok().contains("added: 1"));
    sale.audit().await;
}

#[tokio::test]
async fn a_file_past_the_limits_of_a_request_is_sent_in_parts_and_survives_a_lost_answer() {
    let (sale, mut home) = coupons().await;
    home.write("codes.csv", String::from_iter((0..50_001).map(|number| format!("C{number:07}\n"))));
    assert_eq!(home.shell(IMPORT).await.ok(), "listed: 50001; added: 50001; already there: 0\n");

    // JSON doubles each backslash, which takes these codes past 4 MiB.
    let padding = "\\".repeat(245);
    home.write("codes.csv", String::from_iter((0..9_000).map(|number| format!("{number:04}{padding}\n"))));
    let network = sale.node.behind_a_proxy().await;
    home.set("DOORBUSTER_URL", &format!("http://127.0.0.1:{}", network.port));
    network.cut_reply_to("a second batch");
    home.shell(&format!("{IMPORT} --reason 'a second batch'")).await.ok();
    assert_eq!((network.replies_cut(), sale.counts(ITEM).await), (1, [59_001, 0, 0]));
    sale.audit().await;
}

#[tokio::test]
async fn access_codes_give_their_tier_for_their_uses() {
    let sale = Sale::with(5, json!({"tiers": ["friend"]})).await;
    let home = admin_shell(&sale);
    let import = "printf 'ANNA\\nBEN\\n' | doorbuster codes import-access drop - --tier friend --uses 2 --no-header";
    assert_eq!(home.shell(import).await.ok(), "listed: 2; added: 2; already there: 0\n");
    assert_eq!(home.shell(&format!("{import} --json")).await.ok(), "{\"listed\":2,\"repeated\":0,\"added\":0}\n");
    for (buyer, outcome) in [("ann", "201"), ("bob", "201"), ("cy", "code_used")] {
        assert_eq!(sale.reserve(buyer).with("access_code", "anna").await.outcome(), outcome);
    }
    sale.audit().await;
}
