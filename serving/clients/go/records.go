package widedeep

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/bits"
	"sync"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// RecordWriter writes a TFRecord file. It is safe for concurrent use.
type RecordWriter struct {
	mutex sync.Mutex
	out   io.Writer
	torn  error // from a write that left half a record
}

// NewRecordWriter writes to out, which the caller flushes and closes.
//
// Make the file with os.CreateTemp, so that only its owner can read it. Give it a name that starts
// with a dot, and rename it when it is complete, so that training never reads half a file.
func NewRecordWriter(out io.Writer) *RecordWriter {
	return &RecordWriter{out: out}
}

// Write appends serialized Examples, in one call of the underlying writer. Once a write has failed
// halfway, all later ones fail, since no reader could reach their records.
func (w *RecordWriter) Write(examples ...[]byte) error {
	var framed []byte
	for _, example := range examples {
		length := binary.LittleEndian.AppendUint64(nil, uint64(len(example)))
		framed = appendChecked(appendChecked(framed, length), example)
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.torn != nil {
		return w.torn
	}
	written, err := w.out.Write(framed)
	if written > 0 {
		w.torn = err
	}
	return err
}

func appendChecked(framed, data []byte) []byte {
	masked := bits.RotateLeft32(crc32.Checksum(data, castagnoli), -15) + 0xa282ead8
	return binary.LittleEndian.AppendUint32(append(framed, data...), masked)
}
