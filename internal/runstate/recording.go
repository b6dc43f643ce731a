package runstate

import "fmt"

// RecordingFormat is the version of exported runs that is written and read.
const RecordingFormat = 1

// CheckRecordingFormat returns why a recording of a format cannot be read.
func CheckRecordingFormat(format int32) error {
	switch format {
	case RecordingFormat:
		return nil
	case 0:
		return fmt.Errorf("this is not an exported run, which has the format %d; make one with 'agentstep runs export'", RecordingFormat)
	default:
		return fmt.Errorf("this version of agentstep reads recordings of format %d, not %d", RecordingFormat, format)
	}
}
