/ On a port whose view is the current day, which is 2024.01.02.
d:2024.01.01
(count h;count select from h where date<=d) ==> 1 2
one:aj[`sym`time;select from trade where date=d;select from bbo where date=d]
both:aj[`sym`date`time;trade;bbo]
(count one;count both;all one[`bid]>0) ==> (300;600;1b)
select from aj[`sym`time;trade;bbo]where date=d ==> one
select from aj[`sym`time;trade;bbo]where date>=d ==> both
select from aj[`sym`time;trade;delete date from bbo]where date within(d;d+1) ==> both
aj[`sym`time;select from trade where date=d;bbo] ==> one
aj[`sym`time;trade;bbo] ==> 300_both
joined:{aj[`sym`time;select from trade where sym=x;select sym,time,bid,ask from bbo where sym=x]}
select from joined`BBB where date=d ==> select from one where sym=`BBB
select count i by date from joined`BBB where date>=d ==> ([date:d+0 1]x:100 100)
exec sum bid from(update bid*2 from joined`BBB)where date=min date ==> exec 2*sum bid from one where sym=`BBB
exec z from(h uj([]date:d-1 0;z:7 8))where date<=d+1 ==> 1 2 7 8 9
exec z from(h,h)where date=d ==> 1 2 1 2
exec z from ej[`z;h;([]z:2 9)]where date=d ==> enlist 2
exec z from(`z xdesc h)where date=d ==> 2 1
exec z from{`z xkey select from h}[]where date in d+0 1 ==> 1 2 9
exec z from{select from h where date=x}[d]where date>=d ==> 1 2
exec z from{raze{select from h where z=x}each exec z from h where z>2}[]where date>=d ==> enlist 9
exec z from(update z:0 from{select from h}[]where date=d) ==> enlist 9
exec z from{update late:date from select from h}[]where date=late ==> 1 2 9
exec z from{raze{select from h}peach 0 1}[]where date=d ==> 1 2 1 2
@[{select from{'"x"}[]where date=d};0;0];count h ==> 1
exec date from 1#h ==> enlist d+1
exec z from(select date,z from{select from h}[])where date=d ==> 1 2
exec z from(update date+1 from{select from h}[])where date=d+1 ==> 1 2
exec z from(delete from{select from h}[]where date>d) ==> 1 2
exec z from({select from h}[]lj([z:1 2]k:3 4))where date=d ==> 1 2
exec z from(([]z:1 9)lj`z xkey select from h)where date=d ==> enlist 1
select from(select sum z by z>1 from h)where date=d ==> 'date no such column
