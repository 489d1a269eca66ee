//! The queue's shared limits, which take too many entries for a test over HTTP or for the simulator.

use std::sync::Arc;

use super::Admission;
use crate::domain::*;

fn enter(activity: &mut Activity, buyer: &str, item: usize, quantity: Units) -> Result<(), Refusal> {
    let wants = [RequestedLine { item: ItemId::stored(&item.to_string()), quantity, price: None }].into();
    let request = Request { buyer: BuyerId::stored(buyer), wants, key: None, ..Request::example(Time(0)) };
    let id = EntryId::new(Time(0), (activity.state().seq << 2).into());
    let Admission::New(events) = activity.enter(id, request, &UnitsByItem::default(), Time(0))? else {
        panic!("a repeat")
    };
    activity.apply(&events[0]).unwrap();
    Ok(())
}

#[test]
fn a_few_buyers_who_wait_for_every_basket_shut_nobody_else_out() {
    let example = Terms::example();
    let items = (0..1_000).map(|item| (ItemId::stored(&item.to_string()), example.items[0].clone())).collect();
    let terms = Arc::new(Terms { items, limit_per_buyer: None, waiting_list: true, ..example });
    let created = Event::Created { terms, stock: vec![0; 1_000], by: Text::stored("admin") };
    let mut activity = Activity::created(&created, Default::default()).unwrap();

    for buyer in 0..10 {
        (0..1_000).for_each(|item| enter(&mut activity, &format!("bot-{buyer}"), item, buyer + 2).unwrap());
    }
    (0..10).for_each(|item| enter(&mut activity, "bot-10", item, 50).unwrap());

    assert_eq!(enter(&mut activity, "bot-10", 10, 50), Err(Refusal::QueueFull(QueueLimit::DifferentBaskets(10_000))));
    assert_eq!(enter(&mut activity, "bot-10", 10, 1), Ok(()));
    assert_eq!(enter(&mut activity, "ann", 10, 50), Ok(()));
}
