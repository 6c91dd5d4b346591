"""What the variants share: the preludes, the epilogue, and the tensors of dense operands."""
