// Command sumdb checks Doorbuster's checkpoints and proofs with Go's own implementation of their formats.
// It reads one JSON object from standard input, and prints how much it has accepted.
package main

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type input struct {
	Key string
	// The hash of every event, in hex.
	Hashes      []string
	Checkpoints []string
	Receipts    []string
	Consistency []struct {
		From, To int64
		Proof    tlog.TreeProof
	}
}

// A tree has every hash of the tree that Go builds from the events.
type tree []tlog.Hash

func (t tree) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		hashes[i] = t[index]
	}
	return hashes, nil
}

func (t tree) root(size int64) tlog.Hash {
	return must(tlog.TreeHash(size, t))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// open verifies a checkpoint's signature, compares its root with the tree's, and returns its size.
func open(checkpoint string, key note.Verifier, t tree) int64 {
	lines := strings.Split(must(note.Open([]byte(checkpoint), note.VerifierList(key))).Text, "\n")
	size := must(strconv.ParseInt(lines[1], 10, 64))
	if len(lines) != 4 || must(tlog.ParseHash(lines[2])) != t.root(size) {
		log.Fatalf("not the checkpoint of the first %d events: %q", size, lines)
	}
	return size
}

func checkReceipt(receipt string, key note.Verifier, t tree) {
	head, checkpoint, _ := strings.Cut(receipt, "\n\n")
	size := open(checkpoint, key, t)
	lines := strings.Split(head, "\n")
	if lines[0] != "c2sp.org/tlog-proof@v1" {
		log.Fatalf("not a tlog-proof: %q", lines[0])
	}
	extra := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(lines[1], "extra ")))
	event := sha256.Sum256(extra[4:][:binary.BigEndian.Uint32(extra)])
	index := must(strconv.ParseInt(strings.TrimPrefix(lines[2], "index "), 10, 64))
	var proof tlog.RecordProof
	for _, line := range lines[3:] {
		proof = append(proof, must(tlog.ParseHash(line)))
	}
	check(tlog.CheckRecord(proof, size, t.root(size), index, tlog.RecordHash(event[:])))
}

func main() {
	var in input
	check(json.NewDecoder(os.Stdin).Decode(&in))
	key := must(note.NewVerifier(in.Key))
	var t tree
	for index, hash := range in.Hashes {
		t = append(t, must(tlog.StoredHashes(int64(index), must(hex.DecodeString(hash)), t))...)
	}
	for _, checkpoint := range in.Checkpoints {
		open(checkpoint, key, t)
	}
	for _, receipt := range in.Receipts {
		checkReceipt(receipt, key, t)
	}
	for _, c := range in.Consistency {
		check(tlog.CheckTree(c.Proof, c.To, t.root(c.To), c.From, t.root(c.From)))
	}
	fmt.Println(len(in.Checkpoints), "checkpoints,", len(in.Receipts), "receipts,", len(in.Consistency), "proofs")
}
