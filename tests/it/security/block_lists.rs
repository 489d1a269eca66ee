//! `doorbuster block` and `unblock`, with lists as spreadsheets save them.

use serde_json::{Value, json};

use crate::support::*;

/// A sale, and a shell whose `$SALE` names it.
async fn operator() -> (Sale, Home) {
    let (sale, mut home) = (Sale::with_stock(100).await, Home::new());
    home.set("DOORBUSTER_URL", &format!("http://{}", sale.node.address()));
    home.set("DOORBUSTER_KEY", &sale.node.keys.admin);
    home.set("SALE", &sale.id);
    (sale, home)
}

async fn tally_of(home: &Home, line: &str) -> Value {
    serde_json::from_str(&home.shell(&format!("{line} --json")).await.ok()).unwrap()
}

#[tokio::test]
async fn a_block_list_is_the_same_however_a_spreadsheet_saved_it() {
    let (sale, home) = operator().await;
    let clean = "buyer,note\nann,\"two, or\nmore\"\n13800000000,\n买家,x\n";
    let utf16 = format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(Vec<u8>, &str); 10] = [
        (clean.into(), ""),
        (utf16, ""),
        (clean.replace('\n', "\r").into(), ""),
        ("\u{feff}Bots, May;\r\n;\r\nNote; BUYER \r\n1,5;ann\r\n\r\n;13800000000\r\n;\r\nx;买家".into(), ""),
        ("sep=;\nBuyer ID;note\nann;a\n13800000000;b\n买家;c\nann;again\n".into(), ""),
        ("Buyers to block\n\nbuyer_id\n ann \n\n=\"13800000000\"\n\"买家\"\n".into(), ""),
        ("note, buyer\na, \"ann\"\nb, '13800000000\nc, 买家\n".into(), ""),
        ("buyer,,\nann,,\n,,\n13800000000,,\n买家,,\n".into(), ""),
        ("buyer,账号\nx,ann\ny,13800000000\nz,买家\n".into(), "--column 账号"),
        ("ann\r\n13800000000\r\n\r\n买家\r\n".into(), "--no-header"),
    ];
    for (round, (bytes, flags)) in files.into_iter().enumerate() {
        home.write("list.csv", bytes);
        home.shell(&format!("doorbuster block $SALE list.csv --reason scripts {flags}")).await.ok();
        let mut logged = sale.events_of_type("blocked").await[round]["data"].clone();
        assert!(!logged.as_object_mut().unwrap().remove("idempotency").unwrap().is_null(), "file {round}");
        let expected = json!({"buyers": ["13800000000", "ann", "买家"], "by": "admin", "reason": "scripts"});
        assert_eq!(logged, expected, "file {round}");
        sale.reserve("ann").await.refused("blocked");
        let said = home.shell(&format!("doorbuster unblock $SALE - {flags} <list.csv")).await.ok();
        assert_eq!(said, "listed: 3; unblocked: 3; blocked now: 0\n");
    }
    sale.reserve("ann").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_list_with_a_doubtful_row_gets_a_message_with_that_row_and_blocks_nobody() {
    let (sale, home) = operator().await;
    for (text, cause) in [
        ("Bots\r\n\r\nbuyer,note\r\nann,\"a\r\nb\"\r\n\r\n1.38E+10,\r\n", "row 6: \"1.38E+10\" looks like an id that"),
        ("buyer;note\nann;\n1,38E+10;\n", "row 3: \"1,38E+10\" looks like"),
        ("buyer\nann\n1,38E+10\n", "row 3: \"1,38E+10\" looks like"),
        ("buyer\nann\n1001.0\n", "row 3: \"1001.0\" looks like"),
        ("buyer\nann\n\"13,800,000,000\"\n", "row 3: \"13,800,000,000\" looks like"),
        ("buyer\nann\n110101199003074000\n", "row 3: \"110101199003074000\" looks like"),
        ("buyer\nann\n#N/A\n", "row 3: \"#N/A\" looks like"),
        ("buyer,note\nann,\"open\nbob,\n", "row 2: a double quote is never closed"),
        ("buyer,note\nann,\n,bob\n", "row 3: the buyer's id must not be empty"),
        ("note,buyer\nx,ann\none, two,bob\n", "row 3: it has more cells"),
        ("buyer\nann\nbob;scripts\n", "row 3: it has more cells"),
        ("Buyer,\nnote,buyer\nx,ann\n", "row 2: this row and row 1 both look like the header"),
        ("buyer,Buyer ID\nAnn,u-1\n", "row 1: the header has several columns"),
        ("buyer,orders\nann,2\nTotal,2\n", "row 3: it looks like a total"),
        ("Bots\nann\nbob\n", "--no-header"),
        ("buyer\n\n", "lists no buyers"),
        ("PK\u{3}\u{4}\0\0", "CSV UTF-8"),
    ] {
        home.write("list.csv", text);
        home.shell("doorbuster block $SALE list.csv").await.fails(2, cause);
    }
    home.write("list.csv", "buyer\nann\n");
    home.shell("doorbuster block $SALE list.csv --no-header").await.fails(2, "has a header");
    home.shell("doorbuster block no-such-sale list.csv").await.fails(1, "not_found");
    home.write("list.csv", vec![b'\n'; (64 << 20) + 1]);
    home.shell("doorbuster block $SALE list.csv").await.fails(2, "larger than 64 MiB");
    assert!(sale.events_of_type("blocked").await.is_empty());
    sale.audit().await;
}

#[tokio::test]
async fn the_orders_file_is_a_block_list_of_exactly_its_buyers() {
    let (sale, home) = operator().await;
    let buyers = ["=1+1", "'quoted", "a;@b", "007", "1.38E+10", "110101199003074000", " ann", "a,\"b\"", "buyer"];
    for buyer in buyers {
        sale.reserve_for(buyer).await.held();
    }
    let tally = tally_of(&home, "doorbuster orders $SALE | doorbuster block $SALE - --release-holds").await;
    assert_eq!(tally, json!({"listed": 9, "changed": 9, "released": 9, "blocked": 9}));
    for buyer in buyers {
        sale.reserve_for(buyer).await.refused("blocked");
    }
    sale.reserve("ann").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_list_too_long_for_one_call_is_checked_whole_and_then_sent_in_parts() {
    let (sale, home) = operator().await;
    // JSON doubles a backslash, so these ids are nearly as long as any can be.
    let buyer = |number: u32| format!("{number:\\<255}");
    let list = String::from_iter((0..8_500).map(|number| buyer(number) + "\n"));
    home.write("list.csv", format!("{list}1.38E+10\n"));
    home.shell("doorbuster block $SALE list.csv --no-header").await.fails(2, "row 8501");

    home.write("list.csv", list);
    let tally = tally_of(&home, "doorbuster block $SALE list.csv --no-header").await;
    assert_eq!(tally, json!({"listed": 8_500, "changed": 8_500, "released": 0, "blocked": 8_500}));
    sale.reserve_for(buyer(8_499)).await.refused("blocked");
    sale.audit().await;
}

#[tokio::test]
async fn a_list_sent_again_with_its_key_does_not_undo_what_another_admin_did_since() {
    let (sale, home) = operator().await;
    // Ann is in the first call, and Bob in the second.
    let others = String::from_iter((0..8_000).map(|number| format!("u-{number}\n")));
    home.write("list.csv", format!("buyer\nann\n{others}bob\n"));
    home.write("two.csv", "buyer\nann\nbob\n");
    let block = format!("doorbuster block $SALE list.csv --idempotency-key {}", "k".repeat(255));
    assert_eq!(tally_of(&home, &block).await["blocked"], 8_002);
    assert_eq!(tally_of(&home, "doorbuster unblock $SALE two.csv").await["blocked"], 8_000);
    assert_eq!(
        tally_of(&home, &block).await,
        json!({"listed": 8_002, "changed": 8_002, "released": 0, "blocked": 8_000})
    );

    let unblock = "DOORBUSTER_IDEMPOTENCY_KEY=pardon doorbuster unblock $SALE list.csv";
    assert_eq!(tally_of(&home, unblock).await["blocked"], 0);
    home.shell("doorbuster block $SALE two.csv").await.ok();
    assert_eq!(tally_of(&home, unblock).await["blocked"], 2);
    sale.reserve("bob").await.refused("blocked");
    home.shell("doorbuster unblock $SALE two.csv --idempotency-key pardon").await.fails(1, "key_reused");
    sale.audit().await;
}
