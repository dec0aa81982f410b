//! Properties of plans for random clusters.

use std::collections::HashSet;

use crate::balance::plan::{Item, Layout, Node, Step};

fn node(weight: u64, host: u32) -> Node {
    Node { weight, host, receives: true, unnamed: 0 }
}

fn random_cluster(seed: u64) -> (Vec<Node>, Vec<Item>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (servers, equal) = (random.u32(2..9), random.bool());
    let mut nodes: Vec<Node> = (0..servers)
        .map(|host| node(if equal { 1 } else { random.u64(1..5) * 50 }, host))
        .collect();
    for node in &mut nodes[1..] {
        node.receives = random.u8(..8) > 0;
    }
    let mut items = Vec::new();
    for table in 0..random.u32(1..6) {
        let (first, reach) = (random.u32(..servers), random.u32(1..=servers));
        for _ in 0..random.u32(1..50) {
            let node = (first + random.u32(..reach)) % servers;
            let (locality, size) = (random.f32(), random.u32(..100));
            items.push(Item { node, table: Some(table), locality, size, ..Item::default() });
        }
    }
    (nodes, items)
}

fn apply(items: &[Item], steps: &[Step]) -> Vec<Item> {
    let mut items = items.to_vec();
    steps.iter().for_each(|step| items[step.item as usize].node = step.to);
    items
}

#[test]
fn plans_conserve_regions_move_each_once_and_leave_nothing_to_do() {
    for seed in 0..2000 {
        let (nodes, items) = random_cluster(seed);
        let before = Layout::new(&nodes, &items);
        let steps = before.plan();
        let moved: HashSet<u32> = steps.iter().map(|step| step.item).collect();
        assert_eq!(moved.len(), steps.len(), "seed {seed}");
        for step in &steps {
            assert!(nodes[step.to as usize].receives, "seed {seed}");
            assert_ne!(items[step.item as usize].node, step.to, "seed {seed}");
        }
        let items = apply(&items, &steps);
        let after = Layout::new(&nodes, &items);
        assert_eq!(after.held.iter().sum::<u64>(), items.len() as u64);
        let shares = after.reachable_shares();

        for (share, held) in shares.iter().zip(&after.held) {
            let (least, most) = share.band(0.2);
            assert!((least..=most).contains(held), "seed {seed}");
        }
        if nodes.iter().all(|node| node.receives) {
            assert_eq!((after.piles(&shares), after.plan()), (vec![], vec![]), "seed {seed}");
        }
    }
}

/// Tries every way of rounding the shares.
fn fewest_moves(layout: &Layout) -> u64 {
    let shares = layout.reachable_shares();
    let moves = |choice: u32| {
        let rounded = |(at, share): (usize, &crate::balance::shares::Share)| {
            if choice >> at & 1 == 1 { share.ceiling() } else { share.floor }
        };
        let targets: Vec<u64> = shares.iter().enumerate().map(rounded).collect();
        let surplus =
            layout.held.iter().zip(&targets).map(|(held, target)| held.saturating_sub(*target));
        (targets.iter().sum::<u64>() == layout.held.iter().sum::<u64>()).then(|| surplus.sum())
    };
    (0..1 << shares.len()).filter_map(moves).min().unwrap()
}

#[test]
fn without_piles_no_shorter_plan_reaches_the_shares() {
    let mut tried = 0;
    for seed in 0..2000 {
        let (nodes, items) = random_cluster(seed);
        let layout = Layout::new(&nodes, &items);
        let shares = layout.reachable_shares();
        if layout.piles(&shares).is_empty() {
            tried += 1;
            let steps = layout.plan();
            assert_eq!(steps.len() as u64, fewest_moves(&layout), "seed {seed}");
            let items = apply(&items, &steps);
            for (share, held) in shares.iter().zip(Layout::new(&nodes, &items).held) {
                assert!((share.floor..=share.ceiling()).contains(&held), "seed {seed}");
            }
        }
    }
    assert!(tried > 300, "only {tried} clusters had no pile");
}

#[test]
fn one_server_with_many_tables_spreads_them_all_at_no_extra_cost() {
    for seed in 0..500 {
        let (mut nodes, mut items) = random_cluster(seed);
        nodes.iter_mut().for_each(|node| node.receives = true);
        items.iter_mut().for_each(|item| item.node = 0);
        let layout = Layout::new(&nodes, &items);
        assert_eq!(layout.plan().len() as u64, fewest_moves(&layout), "seed {seed}");
    }
}

#[test]
fn replicas_never_meet_on_a_host_at_any_step() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let nodes: Vec<Node> = (0..8).map(|at| node(1, at / 2)).collect();
        let mut items = Vec::new();
        for set in 0..20 {
            for node in [0, 2 + random.u32(..3)] {
                items.push(Item { node, table: Some(0), replicas: Some(set), ..Item::default() });
            }
        }
        let steps = Layout::new(&nodes, &items).plan();
        assert!(steps.len() >= 15, "seed {seed}");
        for done in 1..=steps.len() {
            let items = apply(&items, &steps[..done]);
            assert!(
                items.chunks(2).all(|pair| pair[0].node / 2 != pair[1].node / 2),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn tables_come_before_local_bytes_and_system_regions_last() {
    let item = |node, table, locality, size| Item {
        node,
        table: Some(table),
        locality,
        size,
        ..Item::default()
    };
    let items = [
        Item { system: true, ..item(0, 9, 0.0, 0) },
        item(0, 1, 0.0, 0),
        item(0, 0, 0.9, 1),
        item(0, 0, 0.5, 9),
        item(0, 0, 0.5, 2),
        item(0, 0, 0.1, 99),
        item(1, 1, 0.0, 0),
        item(1, 1, 0.0, 0),
    ];
    let steps = Layout::new(&[node(1, 0), node(1, 1)], &items).plan();
    assert_eq!(steps.iter().map(|step| step.item).collect::<Vec<_>>(), [4, 2]);
}
