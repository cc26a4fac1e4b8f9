//! Dominator and post-dominator trees.
//!
//! This is the Lengauer-Tarjan algorithm with path compression, which takes O(E log V) time. It is iterative,
//! so a deep graph cannot overflow the stack. A virtual root above the entry, or above all exits, makes
//! post-dominators the same problem on the reversed graph. A final preorder numbering answers dominance
//! queries in constant time. The tree cannot be updated incrementally.

use oxc_index::IndexVec;

use crate::define_ids;
use crate::ir::{BlockId, Function};
use crate::util::reset_table;

define_ids! {
    /// A block's number in the depth-first search.
    Node(u32) = "node{}";
}

/// The virtual root, above the entry or above all exits. Unreachable blocks also map to it.
const VIRTUAL_ROOT: Node = Node::from_raw_unchecked(0);

/// The dominator tree of a function, or its post-dominator tree.
///
/// In a post-dominator tree, "dominates" reads "post-dominates". It is a forest, with a root for each
/// block that no one block post-dominates.
#[derive(Debug, Default)]
pub struct Dominators {
    numbers: IndexVec<BlockId, Node>,
    nodes: IndexVec<Node, NodeInfo>,
    worklist: Vec<(BlockId, Node)>,
    path: Vec<Node>,
}

#[derive(Clone, Copy, Debug, Default)]
struct NodeInfo {
    block: BlockId,
    idom: Node,
    /// The node's subtree is `preorder_index..preorder_index + size` in a preorder of the dominator tree.
    preorder_index: u32,
    size: u32,
    /// Initially the parent in the depth-first tree; path compression moves it toward the root.
    ancestor: Node,
    semi: Node,
    /// The node with the minimum `semi` on the compressed path.
    label: Node,
    /// The nodes that this one semi-dominates, as a linked list that ends at `VIRTUAL_ROOT`.
    bucket: Node,
    next_in_bucket: Node,
}

impl Dominators {
    /// Computes the dominator tree of `function`, reusing the buffers.
    pub fn compute(&mut self, function: &Function) {
        self.reset(function);
        self.number_depth_first(BlockId::ENTRY, |block| function.succs(block));
        self.compute_idoms(|block| function.preds(block));
    }

    /// Computes the post-dominator tree. The last block of an infinite loop counts as an exit.
    pub fn compute_post_dominators(&mut self, function: &Function) {
        self.reset(function);
        let blocks = function.blocks().indices();
        let exits = blocks.clone().filter(|&block| function.succs(block).len() == 0);
        for root in exits.chain(blocks.rev()) {
            self.number_depth_first(root, |block| function.preds(block));
        }
        self.compute_idoms(|block| function.succs(block));
    }

    fn reset(&mut self, function: &Function) {
        reset_table(&mut self.numbers, function.blocks().len(), VIRTUAL_ROOT);
        reset_table(&mut self.nodes, 1, NodeInfo { size: 1, ..NodeInfo::default() });
    }

    fn number_depth_first<I: Iterator<Item = BlockId>>(
        &mut self,
        root: BlockId,
        get_successors: impl Fn(BlockId) -> I,
    ) {
        self.worklist.push((root, VIRTUAL_ROOT));
        while let Some((block, ancestor)) = self.worklist.pop() {
            if self.numbers[block] == VIRTUAL_ROOT {
                let node = self.nodes.next_idx();
                self.numbers[block] = node;
                let info =
                    NodeInfo { block, ancestor, semi: node, label: node, size: 1, ..NodeInfo::default() };
                self.nodes.push(info);
                let unvisited = get_successors(block).filter(|&next| self.numbers[next] == VIRTUAL_ROOT);
                self.worklist.extend(unvisited.map(|next| (next, node)));
            }
        }
    }

    fn compute_idoms<I: Iterator<Item = BlockId>>(&mut self, get_predecessors: impl Fn(BlockId) -> I) {
        let nodes = crate::util::ids(VIRTUAL_ROOT + 1..self.nodes.next_idx());
        for node in nodes.clone().rev() {
            self.process_bucket(node);
            let mut semi = self.nodes[node].ancestor;
            for block in get_predecessors(self.nodes[node].block) {
                if self.numbers[block] != VIRTUAL_ROOT {
                    let label = self.evaluate_path(self.numbers[block], node);
                    semi = semi.min(self.nodes[label].semi);
                }
            }
            self.nodes[node].semi = semi;
            self.nodes[node].next_in_bucket = std::mem::replace(&mut self.nodes[semi].bucket, node);
        }
        self.process_bucket(VIRTUAL_ROOT);
        for node in nodes.clone() {
            let NodeInfo { idom, semi, .. } = self.nodes[node];
            if idom != semi {
                self.nodes[node].idom = self.nodes[idom].idom;
            }
        }

        // Compute each subtree's offset within its parent's subtree, then add the parent's preorder index.
        for node in nodes.clone().rev() {
            let NodeInfo { idom, size, .. } = self.nodes[node];
            self.nodes[node].preorder_index = self.nodes[idom].size;
            self.nodes[idom].size += size;
        }
        for node in nodes {
            self.nodes[node].preorder_index += self.nodes[self.nodes[node].idom].preorder_index;
        }
    }

    /// Sets `idom` of each node that `semi` semi-dominates to its immediate dominator, or to a node with the
    /// same immediate dominator.
    fn process_bucket(&mut self, semi: Node) {
        let mut node = self.nodes[semi].bucket;
        while node != VIRTUAL_ROOT {
            let label = self.evaluate_path(node, semi);
            self.nodes[node].idom = if self.nodes[label].semi < semi { label } else { semi };
            node = self.nodes[node].next_in_bucket;
        }
    }

    /// Among `node` and its ancestors numbered above `limit`, the one with the minimum semi-dominator.
    /// Compresses the path.
    fn evaluate_path(&mut self, node: Node, limit: Node) -> Node {
        let mut upper = node;
        while self.nodes[upper].ancestor > limit {
            self.path.push(upper);
            upper = self.nodes[upper].ancestor;
        }
        while let Some(lower) = self.path.pop() {
            let NodeInfo { ancestor, label, .. } = self.nodes[upper];
            if self.nodes[label].semi < self.nodes[self.nodes[lower].label].semi {
                self.nodes[lower].label = label;
            }
            self.nodes[lower].ancestor = ancestor;
            upper = lower;
        }
        self.nodes[node].label
    }

    /// The immediate dominator. Roots and unreachable blocks have none.
    #[inline]
    pub fn get_idom(&self, block: BlockId) -> Option<BlockId> {
        let idom = self.nodes[self.numbers[block]].idom;
        (idom != VIRTUAL_ROOT).then(|| self.nodes[idom].block)
    }

    /// `block`, then its dominators, nearest first.
    #[inline]
    pub fn iter_dominators(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(Some(block), |&block| self.get_idom(block))
    }

    /// Whether `dominator` dominates `block`, in constant time. Every block dominates itself; an unreachable
    /// block neither dominates nor is dominated by any other.
    #[inline]
    pub fn dominates(&self, dominator: BlockId, block: BlockId) -> bool {
        let (outer, inner) = (&self.nodes[self.numbers[dominator]], &self.nodes[self.numbers[block]]);
        dominator == block
            || outer.preorder_index != 0
                && inner.preorder_index.wrapping_sub(outer.preorder_index) < outer.size
    }

    /// The nearest common dominator of `a` and `b`. It walks up from `a`, so pass an accumulated result as
    /// `a`.
    #[inline]
    pub fn find_common_dominator(&self, a: BlockId, b: BlockId) -> Option<BlockId> {
        self.iter_dominators(a).find(|&ancestor| self.dominates(ancestor, b))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::ir::FunctionBuilder;
    use crate::target::{Target, TargetSpec};

    fn build_graph(succs: &[Vec<usize>]) -> Function {
        let mut builder = FunctionBuilder::new("graph", Arc::new(Target::new(TargetSpec::default())));
        for succs in succs {
            builder.start_block();
            succs.iter().for_each(|&to| builder.add_edge(BlockId::new(to), 1.0, true));
        }
        builder.finish()
    }

    fn find_reachable(succs: &[Vec<usize>], from: usize, excluded: Option<usize>) -> Vec<bool> {
        let (mut visited, mut worklist) = (vec![false; succs.len()], vec![from]);
        while let Some(block) = worklist.pop() {
            if Some(block) != excluded && !std::mem::replace(&mut visited[block], true) {
                worklist.extend(&succs[block]);
            }
        }
        visited
    }

    #[test]
    fn agrees_with_the_definition_on_random_graphs() {
        let mut rng = rand::rngs::ChaCha8Rng::seed_from_u64(1);
        let (mut forward, mut post) = (Dominators::default(), Dominators::default());
        for _ in 0..2000 {
            let count = rng.random_range(1..14);
            let succs: Vec<Vec<usize>> = (0..count)
                .map(|_| (0..count).filter(|_| rng.random_range(0..count + 2) < 2).collect())
                .collect();
            let function = build_graph(&succs);
            forward.compute(&function);
            post.compute_post_dominators(&function);
            let exits = |from, excluded| {
                find_reachable(&succs, from, excluded)
                    .iter()
                    .zip(&succs)
                    .any(|(&visited, succs)| visited && succs.is_empty())
            };
            let all_exit = (0..count).all(|block| exits(block, None));
            for (a, b) in (0..count).flat_map(|a| (0..count).map(move |b| (a, b))) {
                let is_on_all_paths =
                    find_reachable(&succs, 0, None)[b] && !find_reachable(&succs, 0, Some(a))[b];
                assert_eq!(
                    forward.dominates(a.into(), b.into()),
                    a == b || is_on_all_paths,
                    "{a} {b} {succs:?}"
                );
                if all_exit {
                    assert_eq!(post.dominates(a.into(), b.into()), !exits(b, Some(a)), "{a} {b} {succs:?}");
                }
            }
        }
    }

    #[test]
    fn a_branch_into_an_infinite_loop_has_no_post_dominator() {
        let mut post = Dominators::default();
        post.compute_post_dominators(&build_graph(&[vec![1, 3], vec![2], vec![1], vec![]]));
        assert_eq!(post.get_idom(BlockId::ENTRY), None);
        assert_eq!(post.get_idom(BlockId::new(1)), Some(BlockId::new(2)));
    }

    #[test]
    fn a_deep_graph_does_not_overflow_the_stack() {
        let count = 200_000;
        let succs: Vec<_> = (0..count).map(|block| vec![(block + 1).min(count - 1), 1 + block / 2]).collect();
        let mut dominators = Dominators::default();
        dominators.compute(&build_graph(&succs));
        assert_eq!(dominators.iter_dominators(BlockId::new(count - 1)).count(), count);
    }
}
